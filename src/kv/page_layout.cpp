#include "kv/page_layout.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <utility>

namespace reprise::kv {
namespace {

/// Calls `body(offset in the page, offset when packed, bytes)` for each piece of `cells`.
template <class Body>
void for_each_piece(std::span<const Strip> strips, Cells cells, const Body& body) {
    assert(cells.begin <= cells.end && cells.end <= kPageTokens);
    size_t line_start = 0;
    size_t packed = 0;
    for (const Strip& strip : strips) {
        const size_t bytes = cells.size() * strip.cell_bytes;
        for (size_t line = 0; line < strip.lines; ++line) {
            body(line_start + cells.begin * strip.cell_bytes, packed, bytes);
            line_start += kPageTokens * strip.cell_bytes;
            packed += bytes;
        }
    }
}

}  // namespace

Cells cells_of(size_t page, size_t begin, size_t end) {
    const size_t start = page * kPageTokens;
    return {.begin = std::max(begin, start) - start, .end = std::min(end - start, kPageTokens)};
}

size_t PageLayout::add(Strip strip) {
    if (strip.bytes() > 0) strips_.push_back(strip);
    return std::exchange(page_bytes_, page_bytes_ + strip.bytes());
}

void PageLayout::copy(const std::byte* from, Cells cells, std::byte* to) const {
    for_each_piece(strips_, cells, [&](size_t at, size_t /*packed*/, size_t bytes) {
        std::memcpy(to + at, from + at, bytes);
    });
}

void PageLayout::pack(const std::byte* page, Cells cells, std::span<std::byte> packed) const {
    assert(packed.size() == cells.size() * token_bytes());
    for_each_piece(strips_, cells, [&](size_t from, size_t to, size_t bytes) {
        std::memcpy(packed.data() + to, page + from, bytes);
    });
}

void PageLayout::unpack(std::span<const std::byte> packed, Cells cells, std::byte* page) const {
    assert(packed.size() == cells.size() * token_bytes());
    if (cells.size() == kPageTokens) {
        std::ranges::copy(packed, page);
        return;
    }
    for_each_piece(strips_, cells, [&](size_t to, size_t from, size_t bytes) {
        std::memcpy(page + to, packed.data() + from, bytes);
    });
}

}  // namespace reprise::kv
