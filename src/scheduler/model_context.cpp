#include "scheduler/model_context.h"

namespace reprise::scheduler {
namespace {

/// About what a token takes in the cache, with its share of the checkpoints.
double cached_bytes_per_token(engine::Engine& engine, const CheckpointOptions& options) {
    const pages::Shape& shape = engine.memory().shape();
    return static_cast<double>(shape.full.token_bytes()) +
           static_cast<double>(shape.checkpoint_bytes(shape.window_tokens)) /
               static_cast<double>(cache::checkpoint_step(shape, options.min_step));
}

/// The draft's part of the RAM budget, such that both tiers hold about the same tokens.
uint64_t draft_ram_bytes(engine::Engine& engine, const DraftModel& draft, const Options& options) {
    if (draft.engine == nullptr) return 0;
    const double own = cached_bytes_per_token(*draft.engine, options.checkpoints);
    const double share = own / (own + cached_bytes_per_token(engine, options.checkpoints));
    return static_cast<uint64_t>(share * static_cast<double>(options.ram_bytes));
}

}  // namespace

Workplace::Workplace(engine::Engine& model, store::Archive* archive, const DraftModel& draft_model,
                     const Options& options, Clock clock, Post poster)
    : engine(model),
      tiers(model.memory().shape(), options.ram_bytes - draft_ram_bytes(model, draft_model, options),
            {.checkpoints_on_path = options.checkpoints.most_on_path, .pins = options.checkpoints.most_pins},
            archive),
      adapters(model.traits().adapters, options.applies_adapters),
      checkpoints(options.checkpoints),
      now(std::move(clock)),
      post(std::move(poster)) {
    if (draft_model.engine == nullptr) return;
    Options own = options;
    own.ram_bytes = draft_ram_bytes(model, draft_model, options);
    draft =
        std::make_unique<Workplace>(*draft_model.engine, draft_model.archive, DraftModel(), own, now, post);
}

}  // namespace reprise::scheduler
