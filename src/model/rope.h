#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

struct llama_context_params;  // NOLINT(readability-identifier-naming): llama.cpp names it.

namespace reprise::model {

class Model;

/// The RoPE flags. An absent value is taken from the model's file.
struct RopeOptions {
    enum class Scaling : uint8_t { none, linear, yarn };

    std::optional<Scaling> scaling;
    std::optional<float> frequency_base;
    std::optional<float> frequency_scale;

    std::optional<uint32_t> yarn_original_context;
    std::optional<float> yarn_extrapolation;
    std::optional<float> yarn_attention;
    std::optional<float> yarn_beta_fast;
    std::optional<float> yarn_beta_slow;

    void apply(llama_context_params& parameters) const;

    /// Whether positions are stretched, so that the model may reach past its trained context.
    [[nodiscard]] bool is_scaled() const;

    /// These options as flags for EngineTraits::settings, each after a space. Empty if none is set.
    [[nodiscard]] std::string identity() const;
};

/// The frequency factors that a LongRoPE model uses with a context of this size: the long ones if it
/// exceeds the original training context, else the short ones. Empty for other models.
std::vector<float> long_rope_factors(const Model& model, size_t context);

/// The smallest context for which llama.cpp chooses the same LongRoPE factors as for `context`.
size_t min_context_for_rope(const Model& model, size_t context);

/// Distinguishes the long from the short factors in EngineTraits::settings.
std::string long_rope_identity(const std::vector<float>& factors);

}  // namespace reprise::model
