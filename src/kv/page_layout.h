#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/kv_block.h"

namespace reprise::kv {

using kernels::kPageTokens;
using kernels::Strip;

/// A range of token slots within one page.
struct Cells {
    size_t begin = 0;
    size_t end = 0;

    [[nodiscard]] size_t size() const { return end - begin; }
};

/// The cells of page number `page` that hold tokens in [begin, end). The range must overlap the page.
Cells cells_of(size_t page, size_t begin, size_t end);

/// Says which bytes of a page belong to which token. That is enough to split, store and copy KV, so no layer
/// above the engine needs to know what the bytes mean.
class PageLayout {
public:
    /// Appends a strip, and returns its offset in the page.
    size_t add(Strip strip);

    [[nodiscard]] std::span<const Strip> strips() const { return strips_; }
    [[nodiscard]] size_t page_bytes() const { return page_bytes_; }
    [[nodiscard]] size_t token_bytes() const { return page_bytes_ / kPageTokens; }

    void copy(const std::byte* from, Cells cells, std::byte* to) const;

    /// Gathers cells into `packed`, which has token_bytes() for each. A whole page is its own packed form.
    void pack(const std::byte* page, Cells cells, std::span<std::byte> packed) const;
    void unpack(std::span<const std::byte> packed, Cells cells, std::byte* page) const;

private:
    std::vector<Strip> strips_;
    size_t page_bytes_ = 0;
};

}  // namespace reprise::kv
