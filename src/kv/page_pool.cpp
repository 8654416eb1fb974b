#include "kv/page_pool.h"

#include <algorithm>
#include <cassert>

#include "base/os/machine.h"
#include "base/os/paging.h"

namespace reprise::kv {
namespace {

constexpr size_t kSlabBytes = 256 * kMiB;
constexpr size_t kWarmBytes = 16 * kMiB;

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
    } else {
        release_memory({page, slot_bytes()});
        cold_.push_back(page);
    }
}

}  // namespace reprise::kv
