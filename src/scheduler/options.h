#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

namespace reprise::scheduler {

/// Where models with windows or recurrent state are checkpointed.
struct CheckpointOptions {
    size_t min_step = 512;
    size_t most_on_path = 32;
    bool pinning = true;
    size_t min_gain = 128;  ///< The tokens that a pin must save.

    /// The most pins that are kept. Zero turns the whole cache off.
    size_t most_pins = std::numeric_limits<size_t>::max();
};

struct Options {
    uint64_t ram_bytes = 0;  ///< For state that no running request uses.
    CheckpointOptions checkpoints;
};

}  // namespace reprise::scheduler
