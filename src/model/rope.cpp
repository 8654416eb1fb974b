#include "model/rope.h"

#include <llama.h>

#include <array>
#include <format>
#include <string_view>
#include <utility>

// Slot files store these identities, so they use std::format: fmt spells numbers and escapes differently.
namespace reprise::model {

void RopeOptions::apply(llama_context_params& parameters) const {
    constexpr std::array kTypes{LLAMA_ROPE_SCALING_TYPE_NONE, LLAMA_ROPE_SCALING_TYPE_LINEAR,
                                LLAMA_ROPE_SCALING_TYPE_YARN};
    if (scaling) parameters.rope_scaling_type = kTypes.at(std::to_underlying(*scaling));
    const auto set = [](auto& parameter, const auto& value) { parameter = value.value_or(parameter); };
    set(parameters.rope_freq_base, frequency_base);
    set(parameters.rope_freq_scale, frequency_scale);
    set(parameters.yarn_orig_ctx, yarn_original_context);
    set(parameters.yarn_ext_factor, yarn_extrapolation);
    set(parameters.yarn_attn_factor, yarn_attention);
    set(parameters.yarn_beta_fast, yarn_beta_fast);
    set(parameters.yarn_beta_slow, yarn_beta_slow);
}

bool RopeOptions::is_scaled() const {
    if (frequency_base) return true;  // NTK-aware scaling is done by raising it.
    return scaling ? *scaling != Scaling::none : frequency_scale.value_or(1) < 1;
}

std::string RopeOptions::identity() const {
    constexpr std::array kNames{"none", "linear", "yarn"};
    std::string text;
    if (scaling) text = std::format(" --rope-scaling {}", kNames.at(std::to_underlying(*scaling)));
    const auto add = [&](std::string_view flag, const auto& value) {
        if (value) text += std::format(" {} {}", flag, *value);
    };
    add("--rope-freq-base", frequency_base);
    add("--rope-freq-scale", frequency_scale);
    add("--yarn-orig-ctx", yarn_original_context);
    add("--yarn-ext-factor", yarn_extrapolation);
    add("--yarn-attn-factor", yarn_attention);
    add("--yarn-beta-fast", yarn_beta_fast);
    add("--yarn-beta-slow", yarn_beta_slow);
    return text;
}

}  // namespace reprise::model
