#include "model/llama/graph_conventions.h"

#include <algorithm>
#include <cmath>

#include "executor/tensor.h"

namespace reprise::model {

namespace {

/// llama.cpp fills in an input that is F16, or in older builds F32 with a cast. A mask that the graph
/// computes, as for sparse attention, has no values yet.
std::optional<size_t> count_visible_tokens(const ggml_tensor& mask) {
    const ggml_tensor& input = mask.op == GGML_OP_CPY ? *mask.src[0] : mask;
    if (input.op != GGML_OP_NONE) return std::nullopt;
    const auto is_visible = [](float bias) { return std::isfinite(bias); };
    if (executor::has_float_rows(input)) return std::ranges::count_if(executor::row(input, {}), is_visible);
    if (!executor::has_half_rows(input)) return std::nullopt;
    return std::ranges::count_if(executor::half_row(input, {}), is_visible, ggml_fp16_to_fp32);
}

}  // namespace

executor::GraphConventions graph_conventions() {
    return {.kv_cache_prefixes = {"cache_k", "cache_v"},
            .output_weights = {"output.weight", "token_embd.weight"},
            .long_rope_prefixes = {"rope_factors"},
            .count_visible_tokens = count_visible_tokens};
}

}  // namespace reprise::model
