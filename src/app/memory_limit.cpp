#include "app/memory_limit.h"

#include <algorithm>

#include "app/runtime.h"
#include "base/os/control_group.h"
#include "base/os/machine.h"
#include "scheduler/memory_budget.h"

namespace reprise::app {
namespace {

using scheduler::left_of;

/// For what comes and goes: a batch's activations, bodies being parsed, the write queues and spare pages.
uint64_t working_reserve(uint64_t limit) {
    return std::min(limit / 4, 128 * kMiB + limit / 16);
}

uint64_t room_in_ram(uint64_t limit, const ProcessMemory& process, uint64_t host_weights) {
    const uint64_t reserve = working_reserve(limit);
    const uint64_t free = left_of(limit, reserve + process.anonymous);
    // Weights that were copied are anonymous memory. Mapped ones need not all have been read yet.
    const uint64_t mapped = std::max(process.file_backed, left_of(host_weights, process.anonymous));
    // Weights that cannot stay in memory are paged through most of it, and a tiny limit still allows a short
    // context.
    return std::max({left_of(free, mapped), free / 8, reserve / 4});
}

/// A resource limit also counts the whole stack of each connection's thread, which is usually 8 MiB.
uint64_t room_under(const ProcessMemory::Mapped& mapped) {
    if (!mapped.limit) return scheduler::MemoryBudget::kUnlimited;
    const uint64_t free = left_of(*mapped.limit, mapped.bytes);
    const uint64_t stacks = std::min(free / 5 * 2, 8192 * kMiB);
    return free - stacks - working_reserve(free);
}

}  // namespace

MemoryLimit ram_limit(std::optional<int64_t> flag_mib) {
    if (flag_mib) return {.bytes = budget_bytes(*flag_mib), .origin = "--memory-limit"};
    const uint64_t bytes = memory_bytes();
    if (ControlGroup::read().memory_bytes == bytes) return {.bytes = bytes, .origin = "the control group"};
    return {.bytes = bytes / 8 * 7, .origin = "the machine"};
}

MemoryLimit tightest_limit(const MemoryLimit& ram, const ProcessMemory& process) {
    return std::ranges::min(
        {ram,
         {.bytes = process.address_space.limit.value_or(ram.bytes), .origin = "ulimit -v"},
         {.bytes = process.data.limit.value_or(ram.bytes), .origin = "ulimit -d"}},
        {}, &MemoryLimit::bytes);
}

uint64_t state_room(uint64_t ram_limit, const ProcessMemory& process, uint64_t host_weights) {
    return std::min({room_in_ram(ram_limit, process, host_weights), room_under(process.address_space),
                     room_under(process.data)});
}

}  // namespace reprise::app
