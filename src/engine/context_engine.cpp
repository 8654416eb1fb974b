#include "engine/context_engine.h"

#include <fmt/format.h>

#include <limits>

#include "model/llama/architectures.h"
#include "model/llama/backend.h"
#include "model/llama/image_positions.h"
#include "sampling/sampler_chain.h"

namespace reprise::engine {
namespace {

/// Raise it to disown the state that earlier versions stored, on disk, in a remote and in slot files, where
/// it may be wrong. Before 2, a model file that changed could leave state under another model's key.
constexpr int kStateRevision = 2;

}  // namespace

ContextEngine::ContextEngine(const model::Model& model, const EngineOptions& options, const std::string& name)
    : model_(model),
      loras_(model, options.adapters.loras),
      control_vector_(model, options.adapters),
      is_recurrent_(model::has_recurrent_layers(model)),
      traits_{.name = name,
              .adapters = loras_.adapters(),
              .vocabulary = model.vocabulary().size(),
              .context = options.context,
              .slots = options.slots},
      logits_(options.slots) {
    traits_.build = fmt::format("{} revision={} ggml={}-{} no-rotation={}", name, kStateRevision,
                                ggml_version(), ggml_commit(), model::kv_rotation_override());
    traits_.build += model.layout_identity();
    if (model.is_on_device())
        traits_.build += fmt::format(" offload={},{}", options.offloads_kv, options.offloads_operations);
    traits_.settings =
        fmt::format("-ctk {} -ctv {}{}{}", engine::name(options.key_type), engine::name(options.value_type),
                    options.rope.identity(), model::identity_of(model.loading().overrides));
    if (!options.rope.is_scaled()) traits_.model_context = model.trained_context();
    traits_.rewinds_by_token = !is_recurrent_;
    traits_.settings += control_vector_.identity();
}

std::unique_ptr<sampling::Sampler> ContextEngine::make_sampler(
    const sampling::SamplingParams& sampling) const {
    return sampling::make_sampler_chain(sampling, model_.vocabulary(), traits_.sequence_context());
}

std::string ContextEngine::piece(Token token) const {
    return model_.vocabulary().piece(token, false);
}

bool ContextEngine::ends_generation(Token token) const {
    return model_.vocabulary().ends_generation(token);
}

LlamaContext::Input ContextEngine::prepare(const DecodeInput& run) {
    run.table->reserve(run.tokens.size());
    return {.sequence = run.slot,
            .position = run.table->positions().at(run.table->length()).time,
            .tokens = run.tokens,
            .logits = run.wants_logits ? &logits_[run.slot] : nullptr,
            .outputs = 1 + run.earlier_logits,
            .image = run.image,
            .image_positions = model::image_positions(run.table->positions(), run.table->length(),
                                                      run.image ? run.tokens.size() : 0)};
}

DecodeOutput ContextEngine::conclude(const DecodeInput& run) {
    run.table->advance(run.tokens.size());
    if (!run.wants_logits) return {};
    uint32_t unsound = 0;  // Minus infinity is sound: it bans a token.
    for (const float logit : logits_[run.slot])
        unsound += logit < std::numeric_limits<float>::infinity() ? 0 : 1;
    return {.is_sound = unsound == 0, .logits = logits_[run.slot]};
}

}  // namespace reprise::engine
