#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

struct llama_context_params;  // NOLINT(readability-identifier-naming): llama.cpp names it.

namespace reprise::model {

class Model;

/// Changes to how the model encodes positions. What is absent is the model's own.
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

    /// The flags that ask for this, each after a space. Empty if nothing is changed.
    [[nodiscard]] std::string identity() const;
};

/// The frequency factors that a LongRoPE model uses with a context of this size: the long ones if it
/// exceeds the original training context, else the short ones. Empty for other models.
std::vector<float> long_rope_factors(const Model& model, size_t context);

/// What tells the two sets apart in a cache key.
std::string long_rope_identity(const std::vector<float>& factors);

}  // namespace reprise::model
