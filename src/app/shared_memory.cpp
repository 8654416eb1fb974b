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
    used_before_load_ = budget_->used();
}

uint64_t SharedMemory::cost_of_load(uint64_t host_weights) const {
    using scheduler::left_of;
    const ProcessMemory now = memory_in_use();
    const uint64_t new_state = left_of(budget_->used(), used_before_load_);  // Other models have gone on.
    const uint64_t anonymous = left_of(now.anonymous, before_load_.anonymous + new_state);

    ProcessMemory alone = without_models_;
    alone.anonymous += anonymous;
    // The pages of files come and go with other models' work, so mapped weights are counted and not measured.
    if (anonymous < host_weights) alone.file_backed += host_weights;
    alone.address_space.bytes +=
        left_of(now.address_space.bytes, before_load_.address_space.bytes + new_state);
    alone.data.bytes += left_of(now.data.bytes, before_load_.data.bytes + new_state);
    return left_of(room(), state_room(ram_.bytes, alone, host_weights));
}

}  // namespace reprise::app
