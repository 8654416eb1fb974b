#include "model/llama/graph_conventions.h"

#include <algorithm>
#include <cmath>

#include "executor/tensor.h"

namespace reprise::model {

namespace {

/// llama.cpp fills in an F32 input, and flash attention reads it through a cast to F16.
std::optional<size_t> count_visible_tokens(const ggml_tensor& mask) {
    const ggml_tensor& input = mask.op == GGML_OP_CPY ? *mask.src[0] : mask;
    if (input.op != GGML_OP_NONE || !executor::has_float_rows(input)) return std::nullopt;
    return static_cast<size_t>(
        std::ranges::count_if(executor::row(input, {}), [](float bias) { return std::isfinite(bias); }));
}

}  // namespace

executor::GraphConventions graph_conventions() {
    return {.kv_cache_prefixes = {"cache_k", "cache_v"},
            .output_weights = {"output.weight", "token_embd.weight"},
            .long_rope_prefixes = {"rope_factors"},
            .count_visible_tokens = count_visible_tokens};
}

}  // namespace reprise::model
