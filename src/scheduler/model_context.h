#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <memory>
#include <vector>

#include "cache/tiered_cache.h"
#include "engine/engine.h"
#include "scheduler/adapter_scales.h"
#include "scheduler/memory_plan.h"
#include "scheduler/options.h"
#include "scheduler/speculative/draft_price.h"
#include "scheduler/status.h"
#include "scheduler/vision/image_encoder.h"

namespace reprise::scheduler {

using Time = std::chrono::steady_clock::time_point;
using Clock = std::function<Time()>;

/// Runs a callback on the scheduler thread. Any thread may call it, even after the scheduler is destroyed.
using PostCallback = std::function<void(std::move_only_function<void()>)>;

/// The smaller model, or MTP head, of speculative decoding. It has as many slots and as much context as the
/// target model. Either pointer may be null.
struct DraftModel {
    engine::Engine* engine = nullptr;
    disk::DiskCache* disk_cache = nullptr;
};

/// One model's engine, cache and statistics, which all of its requests share.
struct ModelContext {
    /// The engines and disk caches must outlive this. The draft model gets a share of the RAM budget.
    ModelContext(engine::Engine& model, disk::DiskCache* disk_cache, const DraftModel& draft_model,
                 const SchedulerOptions& options, Clock clock, PostCallback post_callback);

    engine::Engine& engine;
    std::string log_suffix;  ///< Names the model, if there are others.
    MemoryPlan memory;
    double ram_share;    ///< This model's part of the idle state. The draft model has the rest.
    uint64_t ram_bytes;  ///< The limit of its RAM tier.
    cache::TieredCache tiers;
    AdapterScales adapters;
    CheckpointOptions checkpoints;
    Clock now;
    ImageEncoder* image_encoder = nullptr;
    PostCallback post;
    SchedulerStats stats;
    DraftPrice draft_price;
    std::unique_ptr<ModelContext> draft;  ///< Null without a draft model.

    /// This context, and the draft model's if there is one.
    [[nodiscard]] std::vector<ModelContext*> with_draft() {
        return draft ? std::vector{this, draft.get()} : std::vector{this};
    }

    /// The scope of the draft model's state, for a request in `scope`. Adapters apply only to the target
    /// model, so all sets of them share that state, unless it is computed from the target model's hidden
    /// states.
    [[nodiscard]] CacheScope draft_scope(CacheScope scope) const {
        if (!draft->engine.traits().is_mtp_head) scope.adapters = {};
        return scope;
    }

    /// The most tokens of one request.
    [[nodiscard]] size_t sequence_context() const {
        return std::min(engine.traits().sequence_context(), memory.longest_sequence());
    }

    [[nodiscard]] bool needs_checkpoints() const { return engine.kv_pool().shape().needs_checkpoints(); }
    [[nodiscard]] bool has_cache() const { return tiers.is_enabled() && checkpoints.max_pins > 0; }

    /// The tokens between interval checkpoints; zero if there are none, and 1 if none are needed.
    [[nodiscard]] size_t checkpoint_step() const {
        return engine.traits().whole_sequence_checkpoints
                   ? 0
                   : cache::checkpoint_step(engine.kv_pool().shape(), checkpoints.min_step);
    }

    [[nodiscard]] double seconds_since(Time start) const {
        return std::chrono::duration<double>(now() - start).count();
    }
};

}  // namespace reprise::scheduler
