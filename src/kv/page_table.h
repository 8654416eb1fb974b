#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kv/kv_pool.h"

namespace reprise::kv {

/// Maps one running sequence's tokens to pages. Sliding-window pages that have left the window are null.
class PageTable {
public:
    /// Shares the full pages of `prefix`, and copies a partly filled last one.
    PageTable(KvPool& memory, const Prefix& prefix);

    [[nodiscard]] size_t length() const { return length_; }
    [[nodiscard]] std::span<const Page> full() const { return full_; }
    [[nodiscard]] std::span<const Page> window() const { return window_; }
    [[nodiscard]] const Positions& positions() const { return positions_; }

    /// Allocates pages for `count` more tokens.
    void reserve(size_t count);

    /// Counts `count` reserved tokens as written, and releases the pages that have left the sliding window.
    void advance(size_t count);

    /// A checkpoint at length(), which shares the window's pages.
    [[nodiscard]] CheckpointRef checkpoint(Bytes opaque) const;

    /// A checkpoint of the window alone, after `count` more reserved tokens. It is valid once they are
    /// written.
    [[nodiscard]] CheckpointRef checkpoint_ahead(size_t count) const;

private:
    [[nodiscard]] std::vector<Page> window_at(size_t position) const;
    [[nodiscard]] size_t first_window_page() const;

    KvPool* memory_;
    size_t length_;
    std::vector<Page> full_;
    std::vector<Page> window_;
    Positions positions_;
};

}  // namespace reprise::kv
