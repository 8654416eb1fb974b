#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kv/kv_pool.h"

namespace reprise::kv {

/// The pages of one running sequence, by page number. Window pages behind the window are null.
class PageTable {
public:
    /// Shares the whole pages of `prefix`, and copies a last one that it covers only in part.
    PageTable(KvPool& memory, const Prefix& prefix);

    [[nodiscard]] size_t length() const { return length_; }
    [[nodiscard]] std::span<const Page> full() const { return full_; }
    [[nodiscard]] std::span<const Page> window() const { return window_; }
    [[nodiscard]] const Positions& positions() const { return positions_; }

    /// Takes the pages that `count` more tokens will be written to.
    void reserve(size_t count);

    /// Counts `count` reserved tokens as written, and lets go of the pages that left the window.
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
