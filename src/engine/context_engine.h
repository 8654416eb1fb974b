#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/llama_context.h"
#include "model/adapters/control_vector.h"
#include "model/adapters/loras.h"

namespace reprise::engine {

/// The base of both engines: adapters, traits, samplers, the KV pool and logits buffers.
class ContextEngine : public Engine {
public:
    [[nodiscard]] const EngineTraits& traits() const final { return traits_; }
    [[nodiscard]] kv::KvPool& kv_pool() final { return *memory_; }
    [[nodiscard]] std::unique_ptr<sampling::Sampler> make_sampler(
        const sampling::SamplingParams& sampling) const final;
    [[nodiscard]] std::string piece(Token token) const final;
    [[nodiscard]] bool ends_generation(Token token) const final;

protected:
    ContextEngine(const model::Model& model, const EngineOptions& options, const std::string& name);

    /// Reserves pages for the input's tokens, and translates it for llama.cpp.
    LlamaContext::Input prepare_decode(const DecodeInput& input);

    /// Advances the input's page table, and checks that its logits are finite.
    DecodeOutput finish_decode(const DecodeInput& input);

    [[nodiscard]] const model::Model& model() const { return model_; }

    [[nodiscard]] model::Loras& loras() { return loras_; }
    [[nodiscard]] const model::ControlVector& control_vector() const { return control_vector_; }

    /// True for hybrid models too.
    [[nodiscard]] bool is_recurrent() const { return is_recurrent_; }

    // For the constructors of subclasses, which find these out by running the model.
    [[nodiscard]] EngineTraits& mutable_traits() { return traits_; }
    void make_pool(const kv::KvSpec& spec) { memory_ = std::make_unique<kv::KvPool>(spec); }

private:
    const model::Model& model_;
    model::Loras loras_;
    model::ControlVector control_vector_;
    bool is_recurrent_;
    EngineTraits traits_;
    std::unique_ptr<kv::KvPool> memory_;
    std::vector<std::vector<float>> logits_;  ///< By slot.
};

}  // namespace reprise::engine
