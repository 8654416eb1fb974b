#include "scheduler/model_context.h"

namespace reprise::scheduler {
namespace {

/// The approximate cache size of a token, including its share of the checkpoints.
double cached_bytes_per_token(engine::Engine& engine, const CheckpointOptions& options) {
    const kv::KvSpec& shape = engine.kv_pool().shape();
    return static_cast<double>(shape.full.token_bytes()) +
           static_cast<double>(shape.checkpoint_bytes(shape.window_tokens)) /
               static_cast<double>(cache::checkpoint_step(shape, options.min_step));
}

/// The draft model's share of the RAM budget, chosen so that both models cache about as many tokens.
uint64_t draft_ram_bytes(engine::Engine& engine, const DraftModel& draft, const SchedulerOptions& options) {
    if (draft.engine == nullptr) return 0;
    const double draft_bytes = cached_bytes_per_token(*draft.engine, options.checkpoints);
    const double share = draft_bytes / (draft_bytes + cached_bytes_per_token(engine, options.checkpoints));
    return static_cast<uint64_t>(share * static_cast<double>(options.ram_bytes));
}

}  // namespace

ModelContext::ModelContext(engine::Engine& model, disk::DiskCache* disk_cache, const DraftModel& draft_model,
                           const SchedulerOptions& options, Clock clock, PostCallback post_callback)
    : engine(model),
      tiers(model.kv_pool().shape(), options.ram_bytes - draft_ram_bytes(model, draft_model, options),
            {.checkpoints_on_path = options.checkpoints.max_on_path, .pins = options.checkpoints.max_pins},
            disk_cache),
      adapters(model.traits().adapters, options.applies_adapters),
      checkpoints(options.checkpoints),
      now(std::move(clock)),
      post(std::move(post_callback)) {
    if (draft_model.engine == nullptr) return;
    SchedulerOptions draft_options = options;
    draft_options.ram_bytes = draft_ram_bytes(model, draft_model, options);
    draft = std::make_unique<ModelContext>(*draft_model.engine, draft_model.disk_cache, DraftModel(),
                                           draft_options, now, post);
}

}  // namespace reprise::scheduler
