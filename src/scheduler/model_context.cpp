#include "scheduler/model_context.h"

#include <fmt/format.h>

namespace reprise::scheduler {
namespace {

/// The approximate cache size of a token, including its share of the checkpoints.
double cached_bytes_per_token(engine::Engine& engine, const CheckpointOptions& options) {
    const kv::KvSpec& shape = engine.kv_pool().shape();
    return static_cast<double>(shape.full.token_bytes()) +
           static_cast<double>(shape.checkpoint_bytes(shape.window_tokens)) /
               static_cast<double>(cache::checkpoint_step(shape, options.min_step));
}

/// The target model's share of the idle state, chosen so that both models cache about as many tokens.
double target_share(engine::Engine& engine, const DraftModel& draft, const SchedulerOptions& options) {
    if (draft.engine == nullptr) return 1;
    const double bytes = cached_bytes_per_token(engine, options.checkpoints);
    return bytes / (bytes + cached_bytes_per_token(*draft.engine, options.checkpoints));
}

uint64_t part_of(uint64_t bytes, double share) {
    return std::min(bytes, static_cast<uint64_t>(share * static_cast<double>(bytes)));
}

}  // namespace

ModelContext::ModelContext(engine::Engine& model, disk::DiskCache* disk_cache, const DraftModel& draft_model,
                           const SchedulerOptions& options, Clock clock, PostCallback post_callback)
    : engine(model),
      log_suffix(options.model_name.empty() ? "" : fmt::format(" model={:?}", options.model_name)),
      memory(model, draft_model.engine, options),
      ram_share(target_share(model, draft_model, options)),
      ram_bytes(part_of(options.ram_bytes, ram_share)),
      tiers(model.kv_pool().shape(), ram_bytes,
            {.checkpoints_on_path = options.checkpoints.max_on_path, .pins = options.checkpoints.max_pins},
            disk_cache),
      adapters(model.traits().adapters, options.applies_adapters),
      checkpoints(options.checkpoints),
      now(std::move(clock)),
      post(std::move(post_callback)) {
    if (draft_model.engine == nullptr) return;
    SchedulerOptions draft_options = options;
    draft_options.ram_bytes = options.ram_bytes - ram_bytes;
    draft = std::make_unique<ModelContext>(*draft_model.engine, draft_model.disk_cache, DraftModel(),
                                           draft_options, now, post);
    draft->ram_share = 1 - ram_share;
}

}  // namespace reprise::scheduler
