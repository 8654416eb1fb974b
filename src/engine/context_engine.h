#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/llama_context.h"
#include "model/adapters/control_vector.h"
#include "model/adapters/loras.h"

namespace reprise::engine {

/// What both engines do alike.
class ContextEngine : public Engine {
public:
    [[nodiscard]] const EngineTraits& traits() const final { return traits_; }
    [[nodiscard]] kv::KvPool& memory() final { return *memory_; }
    [[nodiscard]] std::unique_ptr<sampling::Sampler> make_sampler(
        const sampling::SamplingParams& sampling) const final;
    [[nodiscard]] std::string piece(Token token) const final;
    [[nodiscard]] bool ends_generation(Token token) const final;

protected:
    ContextEngine(const model::Model& model, const EngineOptions& options, const std::string& name);

    /// Reserves the run's pages.
    LlamaContext::Input prepare(const DecodeInput& run);

    /// Advances the run's table, and checks its logits.
    DecodeOutput conclude(const DecodeInput& run);

    [[nodiscard]] const model::Model& model() const { return model_; }

    [[nodiscard]] model::Loras& loras() { return loras_; }
    [[nodiscard]] const model::ControlVector& control_vector() const { return control_vector_; }

    /// In some layers at least.
    [[nodiscard]] bool is_recurrent() const { return is_recurrent_; }

    // For constructors, which learn these by running the model.
    [[nodiscard]] EngineTraits& own_traits() { return traits_; }
    void make_memory(const kv::KvSpec& shape) { memory_ = std::make_unique<kv::KvPool>(shape); }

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
