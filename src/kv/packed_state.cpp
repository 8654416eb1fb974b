#include "kv/packed_state.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace reprise::kv {

PackedState::PackedState(const PageLayout& layout, const Page& page, Cells cells) {
    add(layout, page, cells);
}

PackedState::PackedState(const PageLayout& layout, std::span<const Page> pages, size_t begin, size_t end) {
    for (size_t i = 0; i < pages.size(); ++i)
        add(layout, pages[i], cells_of(begin / kPageTokens + i, begin, end));
}

PackedState::PackedState(const KvSpec& spec, CheckpointRef checkpoint)
    : PackedState(spec.window, checkpoint->window, spec.window_start(checkpoint->position),
                  checkpoint->position) {
    add(checkpoint->opaque);
    sources_.emplace_back(std::move(checkpoint));
}

void PackedState::add(const PageLayout& layout, const Page& page, Cells cells) {
    sources_.emplace_back(page);
    if (cells.size() == kPageTokens) {
        add({page.get(), layout.page_bytes()});
        return;
    }
    Bytes& packed = copies_.emplace_back(cells.size() * layout.token_bytes());
    layout.pack(page.get(), cells, packed);
    add(packed);
}

void PackedState::add(std::span<const std::byte> bytes) {
    parts_.push_back(bytes);
    bytes_ += bytes.size();
}

PageUnpacker::PageUnpacker(PagePool& pool, size_t begin, size_t end) : layout_(pool.layout()) {
    for (size_t number = begin / kPageTokens; begin < end && number * kPageTokens < end; ++number) {
        const Cells cells = cells_of(number, begin, end);
        std::byte* page = pages_.emplace_back(pool.allocate()).get();
        if (cells.size() == kPageTokens) {
            buffers_.emplace_back(page, layout_.page_bytes());
        } else {
            partial_pages_.push_back({page, cells, Bytes(cells.size() * layout_.token_bytes())});
            buffers_.emplace_back(partial_pages_.back().packed);
        }
    }
}

std::vector<Page> PageUnpacker::finish() && {
    for (const auto& [page, cells, packed] : partial_pages_) layout_.unpack(packed, cells, page);
    return std::move(pages_);
}

CheckpointRef unpack_checkpoint(KvPool& pool, size_t position, uint64_t bytes, const ReadInto& read) {
    const size_t begin = pool.shape().window_start(position);
    const size_t window_bytes = (position - begin) * pool.window().layout().token_bytes();
    if (bytes < window_bytes) return nullptr;
    PageUnpacker window(pool.window(), begin, position);
    Bytes opaque(bytes - window_bytes);
    std::vector<std::span<std::byte>> buffers(std::from_range, window.buffers());
    buffers.emplace_back(opaque);
    if (!read(buffers)) return nullptr;
    return std::make_shared<Checkpoint>(
        Checkpoint{.position = position, .window = std::move(window).finish(), .opaque = std::move(opaque)});
}

CheckpointRef unpack_checkpoint(KvPool& pool, size_t position, std::span<const std::byte> packed) {
    return unpack_checkpoint(pool, position, packed.size(),
                             [&](std::span<const std::span<std::byte>> buffers) {
                                 for (const std::span<std::byte> buffer : buffers) {
                                     std::ranges::copy(packed.first(buffer.size()), buffer.begin());
                                     packed = packed.subspan(buffer.size());
                                 }
                                 return true;
                             });
}

}  // namespace reprise::kv
