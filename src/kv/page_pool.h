#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "base/os/mapped_memory.h"
#include "kv/page_layout.h"

namespace reprise::kv {

/// The KV of kPageTokens tokens for one group of layers, shared by reference.
///
/// Only the sequence that allocated a page writes to it, and a cell never changes once PageTable::advance()
/// has counted it. So any thread may read the counted cells while that sequence fills the rest.
using Page = std::shared_ptr<std::byte>;

/// Allocates the pages of one layout, and takes memory only as they are used. Any thread may call. It must
/// outlive its pages.
class PagePool {
public:
    explicit PagePool(PageLayout layout) : layout_(std::move(layout)) {}
    PagePool(const PagePool&) = delete;
    PagePool& operator=(const PagePool&) = delete;
    ~PagePool();

    [[nodiscard]] const PageLayout& layout() const { return layout_; }

    /// A page of unspecified content; null if the layout is empty.
    Page allocate();

    /// A new page with the first `tokens` cells of `page`.
    Page copy(const Page& page, size_t tokens);

    /// Pre-faults `bytes` of free pages, so that the first writes to them are fast.
    void prepare(size_t bytes);

    [[nodiscard]] size_t pages_held() const;

private:
    [[nodiscard]] size_t slot_bytes() const;
    void add_slab();
    void release(std::byte* page);

    PageLayout layout_;
    mutable std::mutex mutex_;
    std::vector<MappedMemory> slabs_;
    std::vector<std::byte*> warm_;  ///< Free, and still in memory.
    std::vector<std::byte*> cold_;  ///< Free, and never touched or given back to the system.
    size_t held_ = 0;
};

}  // namespace reprise::kv
