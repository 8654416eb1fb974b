#include "cache/disk/payload.h"

#include <utility>

namespace reprise::store {

using pages::kPageTokens;

Payload::Payload(const pages::Layout& layout, const pages::Page& page, pages::Cells cells) : source_(page) {
    add(layout, page, cells);
}

Payload::Payload(const pages::Shape& shape, pages::CheckpointRef checkpoint) {
    const size_t end = checkpoint->position;
    const size_t begin = shape.window_start(end);
    for (size_t i = 0; i < checkpoint->window.size(); ++i)
        add(shape.window, checkpoint->window[i], pages::cells_of(begin / kPageTokens + i, begin, end));
    add(checkpoint->opaque);
    source_ = std::move(checkpoint);
}

void Payload::add(const pages::Layout& layout, const pages::Page& page, pages::Cells cells) {
    if (cells.size() == kPageTokens) {
        add({page.get(), layout.page_bytes()});
        return;
    }
    pages::Bytes& packed = copies_.emplace_back(cells.size() * layout.token_bytes());
    layout.pack(page.get(), cells, packed);
    add(packed);
}

void Payload::add(std::span<const std::byte> bytes) {
    parts_.push_back(bytes);
    bytes_ += bytes.size();
}

pages::CheckpointRef unpack_checkpoint(pages::Memory& memory, size_t position,
                                       std::span<const std::byte> bytes) {
    const pages::Layout& layout = memory.shape().window;
    const size_t begin = memory.shape().window_start(position);
    if (bytes.size() < (position - begin) * layout.token_bytes()) return nullptr;
    auto checkpoint = std::make_shared<pages::Checkpoint>(pages::Checkpoint{.position = position});
    for (size_t page = begin / kPageTokens; begin < position && page * kPageTokens < position; ++page) {
        const pages::Cells cells = pages::cells_of(page, begin, position);
        const size_t size = cells.size() * layout.token_bytes();
        layout.unpack(bytes.first(size), cells,
                      checkpoint->window.emplace_back(memory.window().allocate()).get());
        bytes = bytes.subspan(size);
    }
    checkpoint->opaque.assign_range(bytes);
    return checkpoint;
}

}  // namespace reprise::store
