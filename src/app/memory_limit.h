#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/os/process_memory.h"

// How much memory the process may use, and how much of that a loaded model leaves for its state.
namespace reprise::app {

struct MemoryLimit {
    uint64_t bytes = 0;
    std::string_view origin;  ///< What sets it, for the log.
};

/// The limit on RAM: `flag_mib`, or else the control group's or most of the machine's.
MemoryLimit ram_limit(std::optional<int64_t> flag_mib);

/// The lowest of `ram` and the process's resource limits.
MemoryLimit tightest_limit(const MemoryLimit& ram, const ProcessMemory& process);

/// The bytes left for state and requests, if `process` is as a model has loaded. `host_weights` is the size
/// of the weights that are not on a GPU, whether they are mapped or copied.
uint64_t state_room(uint64_t ram_limit, const ProcessMemory& process, uint64_t host_weights);

}  // namespace reprise::app
