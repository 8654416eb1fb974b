#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "app/memory_limit.h"
#include "base/os/process_memory.h"
#include "scheduler/memory_budget.h"

namespace reprise::app {

/// The memory that models and their state share, as the process's limit leaves it. Models load one at a time,
/// and only that thread may call begin_load() and cost_of_load().
class SharedMemory {
public:
    /// `limit_mib` is --memory-limit. What the process holds now is set aside for good.
    explicit SharedMemory(std::optional<int64_t> limit_mib);

    [[nodiscard]] const MemoryLimit& limit() const { return limit_; }
    [[nodiscard]] const std::shared_ptr<scheduler::MemoryBudget>& budget() const { return budget_; }

    /// The bytes for all models and their state.
    [[nodiscard]] uint64_t room() const { return limit_.bytes - set_aside_.bytes(); }

    void begin_load();

    /// The part of room() that the model takes which has loaded since then. The rest is what its state would
    /// have if it were alone, so its context does not depend on which other models are loaded.
    /// `host_weights` is as for state_room(), and `are_mapped` says whether they are read from a mapped file.
    [[nodiscard]] uint64_t cost_of_load(uint64_t host_weights, bool are_mapped) const;

private:
    MemoryLimit ram_;
    ProcessMemory without_models_;
    MemoryLimit limit_;
    std::shared_ptr<scheduler::MemoryBudget> budget_;
    scheduler::MemoryBudget::Charge set_aside_;

    ProcessMemory before_load_;
    uint64_t pages_before_load_ = 0;
};

}  // namespace reprise::app
