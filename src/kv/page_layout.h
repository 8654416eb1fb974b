#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/kv_block.h"

namespace reprise::kv {

using kernels::kPageTokens;
using kernels::Strip;

/// Tokens by their place in a page.
struct Cells {
    size_t begin = 0;
    size_t end = 0;

    [[nodiscard]] size_t size() const { return end - begin; }
};

/// The cells of page number `page` that hold tokens from `begin` to before `end`, which must meet it.
Cells cells_of(size_t page, size_t begin, size_t end);

/// Which bytes of a page belong to which token. That is all it takes to cut, store and copy state, so
/// nothing above the engine knows what the bytes mean.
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
