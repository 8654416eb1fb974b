#include "kv/page_pool.h"

#include <algorithm>
#include <cassert>
#include <functional>

#include "base/os/machine.h"
#include "base/os/paging.h"

namespace reprise::kv {
namespace {

/// A resource limit counts a whole slab, so slabs are small, and an empty one is unmapped. To let them empty,
/// the cold pages are kept in descending order, and the lowest is used first.
constexpr size_t kSlabBytes = 32 * kMiB;
constexpr size_t kWarmBytes = 4 * kMiB;

}  // namespace

PagePool::~PagePool() {
    assert(held_ == 0);
}

size_t PagePool::slot_bytes() const {
    return round_up(layout_.page_bytes(), system_page_bytes());
}

Page PagePool::allocate() {
    if (layout_.page_bytes() == 0) return nullptr;
    std::unique_lock lock(mutex_);
    if (warm_.empty() && cold_.empty()) add_slab();
    std::vector<std::byte*>& free = warm_.empty() ? cold_ : warm_;
    std::byte* page = free.back();
    free.pop_back();
    ++held_;
    lock.unlock();
    return {page, [this](std::byte* done) { release(done); }};
}

void PagePool::prepare(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    while (layout_.page_bytes() > 0 && (warm_.size() + 1) * slot_bytes() <= bytes) {
        if (cold_.empty()) add_slab();
        for (size_t at = 0; at < slot_bytes(); at += system_page_bytes()) cold_.back()[at] = {};
        warm_.push_back(cold_.back());
        cold_.pop_back();
    }
}

void PagePool::add_slab() {
    const size_t slots = divide_up(kSlabBytes, slot_bytes());
    // So that release() need not allocate.
    cold_.reserve((slabs_.size() + 1) * slots);
    warm_.reserve(divide_up(kWarmBytes, slot_bytes()));
    const std::span<std::byte> slab = slabs_.emplace_back(slots * slot_bytes()).bytes();
    for (size_t slot = slots; slot-- > 0;) cold_.push_back(&slab[slot * slot_bytes()]);
}

Page PagePool::copy(const Page& page, size_t tokens) {
    Page made = allocate();
    layout_.copy(page.get(), {.begin = 0, .end = tokens}, made.get());
    return made;
}

size_t PagePool::pages_held() const {
    const std::scoped_lock lock(mutex_);
    return held_;
}

void PagePool::release(std::byte* page) {
    const std::scoped_lock lock(mutex_);
    --held_;
    if (warm_.size() * slot_bytes() < kWarmBytes) {
        warm_.push_back(page);
        return;
    }
    release_memory({page, slot_bytes()});
    cold_.insert(std::ranges::lower_bound(cold_, page, std::greater()), page);
    const auto slab = std::ranges::find_if(slabs_, [&](const MappedMemory& memory) {
        return std::greater_equal()(page, memory.bytes().data()) &&
               std::less_equal()(page, &memory.bytes().back());
    });
    const auto first = std::ranges::lower_bound(cold_, &slab->bytes().back(), std::greater());
    const auto last = std::ranges::upper_bound(cold_, slab->bytes().data(), std::greater());
    if (static_cast<size_t>(last - first) * slot_bytes() < slab->bytes().size()) return;
    cold_.erase(first, last);
    slabs_.erase(slab);
}

}  // namespace reprise::kv
