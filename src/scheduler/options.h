#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "base/key.h"
#include "scheduler/memory_budget.h"

namespace reprise::model {
class Projector;
}

namespace reprise::scheduler {

/// Checkpoint placement, for models with sliding-window attention or recurrent state.
struct CheckpointOptions {
    size_t min_step = 512;
    size_t max_on_path = 32;
    bool pinning = true;
    size_t min_gain = 128;  ///< The fewest prefill tokens that a pin must save.

    /// The most pins that are kept. Zero turns the whole cache off.
    size_t max_pins = std::numeric_limits<size_t>::max();
};

struct SchedulerOptions {
    uint64_t ram_bytes = 0;  ///< For state that no running request uses.
    CheckpointOptions checkpoints;

    /// For all state, running or idle, and for the requests. Others may have charges on it too. Never null.
    std::shared_ptr<MemoryBudget> memory = std::make_shared<MemoryBudget>();
    /// What `memory` would leave for that if no other model were loaded. By default, what it has available.
    std::optional<uint64_t> state_bytes;
    uint64_t connection_bytes = 0;  ///< What a request takes besides its prompt and its state.

    size_t max_waiting = 256;         ///< Per tenant. Further requests are refused.
    bool continuous_batching = true;  ///< If false, no prefill runs while any request decodes.
    bool applies_adapters = true;     ///< If false, the LoRA adapters start at scale zero.
    bool logs_cache = false;          ///< Logs the pages and the prefix tree after each request.
    std::string model_name;           ///< For the log. Empty if there is no other model.

    /// Returns the key of the model's weights, for SlotStateSpec. Called once, on first use.
    std::function<Key()> weights;

    /// Null if the model takes no images. Otherwise it must outlive the scheduler.
    model::Projector* projector = nullptr;
};

}  // namespace reprise::scheduler
