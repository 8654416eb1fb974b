#include "app/shared_memory.h"

namespace reprise::app {
namespace {

ProcessMemory memory_in_use() {
    release_free_heap();
    return ProcessMemory::read();
}

}  // namespace

SharedMemory::SharedMemory(std::optional<int64_t> limit_mib)
    : ram_(ram_limit(limit_mib)),
      without_models_(memory_in_use()),
      limit_(tightest_limit(ram_, without_models_)),
      budget_(std::make_shared<scheduler::MemoryBudget>(limit_.bytes)),
      set_aside_(budget_, limit_.bytes - state_room(ram_.bytes, without_models_, 0)) {}

void SharedMemory::begin_load() {
    before_load_ = memory_in_use();
    pages_before_load_ = budget_->page_bytes();
}

uint64_t SharedMemory::cost_of_load(uint64_t host_weights, bool are_mapped) const {
    using scheduler::left_of;
    const ProcessMemory now = memory_in_use();
    // The other models have gone on meanwhile, and their pages are no part of this one.
    const auto growth = [&, pages = budget_->page_bytes()](uint64_t before, uint64_t after) {
        return left_of(after + pages_before_load_, before + pages);
    };
    ProcessMemory alone = without_models_;
    alone.anonymous += growth(before_load_.anonymous, now.anonymous);
    alone.address_space.bytes += growth(before_load_.address_space.bytes, now.address_space.bytes);
    alone.data.bytes += growth(before_load_.data.bytes, now.data.bytes);
    // The pages of files come and go with other models' work, so mapped weights are counted and not measured.
    if (are_mapped) alone.file_backed += host_weights;
    return left_of(room(), state_room(ram_.bytes, alone, host_weights));
}

}  // namespace reprise::app
