#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprise::engine {

struct GpuMemory {
    std::string name;  ///< As --device takes it.
    std::string description;
    uint64_t free_bytes = 0;
    uint64_t total_bytes = 0;
};

/// Each GPU's memory as its driver reports it now, always in the same order.
std::vector<GpuMemory> gpu_memory();

}  // namespace reprise::engine
