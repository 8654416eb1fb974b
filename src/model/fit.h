#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "model/placement.h"

// The policy of --fit: how much of a model, and how long a context, a set of GPUs can take. It knows memory
// only through a cost model.
namespace reprise::model {

struct Fit {
    LayerSplit split;    ///< With no layers, the whole model is on the CPU.
    size_t context = 0;  ///< The KV cells of all sequences together.

    bool operator==(const Fit&) const = default;
};

/// Bytes for each of a FitProblem's `gpus`, and then for each of its `other_rooms`.
using MemoryUse = std::vector<uint64_t>;

/// The memory that a fit would take. A call may be slow, and may be repeated.
using CostModel = std::function<MemoryUse(const Fit&)>;

struct FitProblem {
    struct Capacity {
        uint64_t free = 0;
        uint64_t margin = 0;  ///< How much of that to leave free.

        [[nodiscard]] uint64_t room() const { return free > margin ? free - margin : 0; }
    };

    std::vector<Capacity> gpus;

    /// Memory that limits the context, but that moving layers is no way to save: the host's, for one.
    std::vector<uint64_t> other_rooms;

    size_t layers = 0;      ///< All that the model has, with the output as the last.
    size_t min_layers = 1;  ///< Fewer are not worth leaving the CPU for.
    bool moves_experts = false;
    bool prefers_one_gpu = false;

    // These ascend. All are equal for a context that the user chose.
    size_t min_context = 0;     ///< Weights leave the GPUs before the context gets shorter than this.
    size_t wanted_context = 0;  ///< It may take all the room that the weights leave.
    size_t max_context = 0;     ///< Past the wanted one, it may take only half of that room.

    // What the user chose, which holds whether or not it fits.
    std::optional<size_t> gpu_layers;
    std::vector<float> shares;  ///< One for each GPU, or none.

    /// The last launch's fit. Cached state is tied to its split, so that stays unless it no longer fits, or
    /// much more would.
    std::optional<Fit> previous;
};

/// Gives up context first, then experts, which a token reads little of, and then whole layers.
Fit choose_fit(FitProblem problem, const CostModel& cost);

/// The problem to solve after a fit that was to take `used` could not be allocated.
FitProblem with_less_memory(FitProblem problem, const MemoryUse& used);

}  // namespace reprise::model
