#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "kv/kv_pool.h"

// The serialized form of KV state, which disk records, remote objects and slot files share.
//
// A range of tokens is packed page by page, with PageLayout::pack(). A checkpoint is the packed range of its
// sliding window, followed by its opaque state. A whole page is its own packed form, so only the partial
// pages at either end of a range are ever copied.
namespace reprise::kv {

/// Packed state as a list of buffers to write. It keeps alive the pages that the buffers point into.
class PackedState {
public:
    /// Some cells of one page.
    PackedState(const PageLayout& layout, const Page& page, Cells cells);

    /// The tokens from `begin` to before `end`. The first of `pages` holds token `begin`.
    PackedState(const PageLayout& layout, std::span<const Page> pages, size_t begin, size_t end);

    PackedState(const KvSpec& spec, CheckpointRef checkpoint);

    PackedState(PackedState&&) = default;
    PackedState& operator=(PackedState&&) = default;
    PackedState(const PackedState&) = delete;
    PackedState& operator=(const PackedState&) = delete;
    ~PackedState() = default;

    [[nodiscard]] std::span<const std::span<const std::byte>> parts() const { return parts_; }
    [[nodiscard]] uint64_t bytes() const { return bytes_; }

private:
    void add(const PageLayout& layout, const Page& page, Cells cells);
    void add(std::span<const std::byte> bytes);

    std::vector<std::shared_ptr<const void>> sources_;
    std::list<Bytes> copies_;
    std::vector<std::span<const std::byte>> parts_;
    uint64_t bytes_ = 0;
};

/// Allocates the pages for a range of tokens, and lets the caller read their packed form straight into them.
class PageUnpacker {
public:
    /// For the tokens from `begin` to before `end`. `pool` must outlive this.
    PageUnpacker(PagePool& pool, size_t begin, size_t end);
    PageUnpacker(const PageUnpacker&) = delete;
    PageUnpacker& operator=(const PageUnpacker&) = delete;
    ~PageUnpacker() = default;

    /// One for each page. Fill them in order before finish().
    [[nodiscard]] std::span<const std::span<std::byte>> buffers() const { return buffers_; }

    /// Unpacks the partial pages, and returns all pages.
    std::vector<Page> finish() &&;

private:
    struct PartialPage {
        std::byte* page;
        Cells cells;
        Bytes packed;
    };

    const PageLayout& layout_;
    std::vector<Page> pages_;
    std::list<PartialPage> partial_pages_;
    std::vector<std::span<std::byte>> buffers_;
};

/// Fills the buffers in order, and returns whether it could.
using ReadInto = std::function<bool(std::span<const std::span<std::byte>> buffers)>;

/// The checkpoint at `position` whose packed form has `bytes` bytes. Null if `read` fails, or if the bytes
/// are too few for the window, in which case `read` is not called. It allocates `bytes` before reading, so
/// check an untrusted size first.
CheckpointRef unpack_checkpoint(KvPool& pool, size_t position, uint64_t bytes, const ReadInto& read);

/// The same from memory.
CheckpointRef unpack_checkpoint(KvPool& pool, size_t position, std::span<const std::byte> packed);

}  // namespace reprise::kv
