#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>

#include "base/key.h"

namespace reprise::model {
class Projector;
}

namespace reprise::scheduler {

/// Where models with windows or recurrent state are checkpointed.
struct CheckpointOptions {
    size_t min_step = 512;
    size_t max_on_path = 32;
    bool pinning = true;
    size_t min_gain = 128;  ///< The tokens that a pin must save.

    /// The most pins that are kept. Zero turns the whole cache off.
    size_t max_pins = std::numeric_limits<size_t>::max();
};

struct SchedulerOptions {
    uint64_t ram_bytes = 0;  ///< For state that no running request uses.
    CheckpointOptions checkpoints;

    size_t max_waiting = 256;         ///< Of each tenant. Requests beyond these are refused.
    bool continuous_batching = true;  ///< If not, no prompt is read while an answer is generated.
    bool applies_adapters = true;     ///< If not, the LoRA adapters start at scale zero.
    bool logs_cache = false;          ///< Describes the pages and the prefix tree after each request.

    /// Gives the key of the model's weights, for slot files. It is called when one is first needed.
    std::function<Key()> weights;

    /// Null if the model takes no images, and else must outlive the scheduler.
    model::Projector* projector = nullptr;
};

}  // namespace reprise::scheduler
