#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// Which models must be unloaded for another to be loaded.
namespace reprise::app {

struct ResidentModel {
    uint64_t bytes = 0;
    size_t leases = 0;
    std::chrono::steady_clock::time_point last_use;
    bool is_leaving = false;  ///< It is to be unloaded anyway.
};

/// What the loaded models may take together.
struct ModelRoom {
    size_t models = 0;  ///< Zero is unlimited.
    uint64_t bytes = 0;
};

/// The indexes of the residents that must go before a model of `bytes` fits. Any model fits alone.
/// Idle models are chosen first, the least recently used first of all, and then those with the fewest
/// requests. None is chosen that could stay.
std::vector<size_t> models_to_evict(std::span<const ResidentModel> residents, ModelRoom room, uint64_t bytes);

}  // namespace reprise::app
