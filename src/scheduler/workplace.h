#pragma once

#include <chrono>
#include <functional>

#include "engine/engine.h"
#include "scheduler/adapter_scales.h"
#include "scheduler/image_encoder.h"
#include "scheduler/options.h"
#include "scheduler/status.h"
#include "scheduler/tiers.h"

namespace reprise::scheduler {

using Time = std::chrono::steady_clock::time_point;
using Clock = std::function<Time()>;

/// What all tasks share.
struct Workplace {
    engine::Engine& engine;
    Tiers tiers;
    AdapterScales adapters;
    CheckpointOptions checkpoints;
    Clock now;
    ImageEncoder* image_encoder = nullptr;
    Usage usage;

    [[nodiscard]] bool needs_checkpoints() const { return engine.memory().shape().needs_checkpoints(); }
    [[nodiscard]] bool has_cache() const { return tiers.is_enabled() && checkpoints.most_pins > 0; }

    /// The tokens between interval checkpoints; zero if there are none, and 1 if none are needed.
    [[nodiscard]] size_t checkpoint_step() const {
        return engine.traits().whole_sequence_checkpoints
                   ? 0
                   : cache::checkpoint_step(engine.memory().shape(), checkpoints.min_step);
    }

    [[nodiscard]] double seconds_since(Time start) const {
        return std::chrono::duration<double>(now() - start).count();
    }
};

}  // namespace reprise::scheduler
