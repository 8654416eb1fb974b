#include "engine/context_engine.h"

#include <fmt/format.h>

#include <limits>

#include "model/llama/architectures.h"
#include "model/llama/backend.h"
#include "model/llama/image_positions.h"
#include "sampling/sampler_chain.h"

namespace reprise::engine {
namespace {

/// Raise it when earlier versions may have stored wrong state, so that none of theirs is reused from disk, a
/// remote cache or slot files.
constexpr int kStateRevision = 3;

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
    traits_.build = fmt::format("{} revision={} llama.cpp={} no-rotation={}", name, kStateRevision,
                                model::llama_build(), model::kv_rotation_override());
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

LlamaContext::Input ContextEngine::prepare_decode(const DecodeInput& input) {
    input.table->reserve(input.tokens.size());
    return {.sequence = input.slot,
            .position = input.table->positions().at(input.table->length()).time,
            .tokens = input.tokens,
            .logits = input.wants_logits ? &logits_[input.slot] : nullptr,
            .outputs = 1 + input.earlier_logits,
            .image = input.image,
            .image_positions = model::image_positions(input.table->positions(), input.table->length(),
                                                      input.image ? input.tokens.size() : 0)};
}

DecodeOutput ContextEngine::finish_decode(const DecodeInput& input) {
    input.table->advance(input.tokens.size());
    if (!input.wants_logits) return {};
    uint32_t non_finite = 0;  // Minus infinity is allowed: it bans a token.
    for (const float logit : logits_[input.slot])
        non_finite += logit < std::numeric_limits<float>::infinity() ? 0 : 1;
    return {.is_finite = non_finite == 0, .logits = logits_[input.slot]};
}

}  // namespace reprise::engine
