#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/llama_context.h"
#include "model/adapters/control_vector.h"
#include "engine/engine.h"
#include "model/adapters/loras.h"

namespace reprise::engine {

/// What both engines do alike.
class ContextEngine : public Engine {
public:
    [[nodiscard]] const Traits& traits() const final { return traits_; }
    [[nodiscard]] pages::Memory& memory() final { return *memory_; }
    [[nodiscard]] std::unique_ptr<Sampler> make_sampler(const Sampling& sampling) const final;
    [[nodiscard]] std::string piece(Token token) const final;
    [[nodiscard]] bool ends_generation(Token token) const final;

protected:
    ContextEngine(const Model& model, const Options& options, const std::string& name);

    /// Reserves the run's pages.
    Context::Input prepare(const Run& run);

    /// Advances the run's table, and checks its logits.
    Outcome conclude(const Run& run);

    [[nodiscard]] const Model& model() const { return model_; }

    [[nodiscard]] const Loras& loras() const { return loras_; }
    [[nodiscard]] const ControlVector& control_vector() const { return control_vector_; }

    /// In some layers at least.
    [[nodiscard]] bool is_recurrent() const { return is_recurrent_; }

    // For constructors, which learn these by running the model.
    [[nodiscard]] Traits& own_traits() { return traits_; }
    void make_memory(const pages::Shape& shape) { memory_ = std::make_unique<pages::Memory>(shape); }

private:
    const Model& model_;
    Loras loras_;
    ControlVector control_vector_;
    bool is_recurrent_;
    Traits traits_;
    std::unique_ptr<pages::Memory> memory_;
    std::vector<std::vector<float>> logits_;  ///< By slot.
};

}  // namespace reprise::engine
