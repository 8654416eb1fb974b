#include "cache/disk/payload.h"

#include <utility>

namespace reprise::disk {

using kv::kPageTokens;

Payload::Payload(const kv::PageLayout& layout, const kv::Page& page, kv::Cells cells) : source_(page) {
    add(layout, page, cells);
}

Payload::Payload(const kv::KvSpec& shape, kv::CheckpointRef checkpoint) {
    const size_t end = checkpoint->position;
    const size_t begin = shape.window_start(end);
    for (size_t i = 0; i < checkpoint->window.size(); ++i)
        add(shape.window, checkpoint->window[i], kv::cells_of(begin / kPageTokens + i, begin, end));
    add(checkpoint->opaque);
    source_ = std::move(checkpoint);
}

void Payload::add(const kv::PageLayout& layout, const kv::Page& page, kv::Cells cells) {
    if (cells.size() == kPageTokens) {
        add({page.get(), layout.page_bytes()});
        return;
    }
    kv::Bytes& packed = copies_.emplace_back(cells.size() * layout.token_bytes());
    layout.pack(page.get(), cells, packed);
    add(packed);
}

void Payload::add(std::span<const std::byte> bytes) {
    parts_.push_back(bytes);
    bytes_ += bytes.size();
}

kv::CheckpointRef unpack_checkpoint(kv::KvPool& memory, size_t position, std::span<const std::byte> bytes) {
    const kv::PageLayout& layout = memory.shape().window;
    const size_t begin = memory.shape().window_start(position);
    if (bytes.size() < (position - begin) * layout.token_bytes()) return nullptr;
    auto checkpoint = std::make_shared<kv::Checkpoint>(kv::Checkpoint{.position = position});
    for (size_t page = begin / kPageTokens; begin < position && page * kPageTokens < position; ++page) {
        const kv::Cells cells = kv::cells_of(page, begin, position);
        const size_t size = cells.size() * layout.token_bytes();
        layout.unpack(bytes.first(size), cells,
                      checkpoint->window.emplace_back(memory.window().allocate()).get());
        bytes = bytes.subspan(size);
    }
    checkpoint->opaque.assign_range(bytes);
    return checkpoint;
}

}  // namespace reprise::disk
