#include "model/rope.h"

#include <fmt/format.h>
#include <ggml-cpp.h>
#include <llama.h>

#include <array>
#include <format>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/key.h"
#include "base/os/pinned_file.h"
#include "model/model.h"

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

size_t min_context_for_rope(const Model& model, size_t context) {
    const auto original = model.metadata(model.architecture() + ".rope.scaling.original_context_length");
    const size_t threshold = original ? std::stoull(*original) : model.trained_context();
    return context > threshold && !long_rope_factors(model, context).empty() ? threshold + 1 : 1;
}

std::vector<float> long_rope_factors(const Model& model, size_t context) {
    const auto original = model.metadata(model.architecture() + ".rope.scaling.original_context_length");
    const bool is_long = context > (original ? std::stoull(*original) : model.trained_context());
    // In this case the graph's own short factors are right, so the files need not be read.
    if (!original && !is_long) return {};

    for (const PinnedFile* part : model.files()) {
        const gguf_context_ptr file(
            gguf_init_from_file(part->alias().c_str(), {.no_alloc = true, .ctx = nullptr}));
        const int64_t tensor = file ? gguf_find_tensor(file.get(), is_long ? "rope_factors_long.weight"
                                                                           : "rope_factors_short.weight")
                                    : -1;
        if (tensor < 0) continue;
        std::vector<float> factors(gguf_get_tensor_size(file.get(), tensor) / sizeof(float));
        const std::span bytes = std::as_writable_bytes(std::span(factors));
        const size_t offset = gguf_get_data_offset(file.get()) + gguf_get_tensor_offset(file.get(), tensor);
        if (part->file().read_at(offset, bytes) < bytes.size() ||
            gguf_get_tensor_type(file.get(), tensor) != GGML_TYPE_F32) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("cannot read the RoPE factors in {}: download it again", part->path().string()));
        }
        return factors;
    }
    return {};
}

std::string long_rope_identity(const std::vector<float>& factors) {
    if (factors.empty()) return {};
    const Key key = Hasher().bytes(std::as_bytes(std::span(factors))).finish();
    return ", and the LongRoPE factors that -c selects: " + to_hex(std::span(key).first(8));
}

}  // namespace reprise::model
