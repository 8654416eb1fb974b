#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

struct ggml_tensor;  // NOLINT(readability-identifier-naming)

namespace reprise::executor {

/// What the executor must know about a graph beyond the meaning of ggml's ops. These are llama.cpp's private
/// choices, so model::graph_conventions() fills them in. The default matches no tensor.
struct GraphConventions {
    /// The name of a KV cache tensor starts with one of these.
    std::vector<std::string> kv_cache_prefixes;
    /// The names of the weights whose matmul gives the logits.
    std::vector<std::string> output_weights;
    /// The name of a LongRoPE model's frequency factors starts with one of these.
    std::vector<std::string> long_rope_prefixes;
    /// Counts the tokens that the first query may attend to, given the mask input of a flash attention node.
    /// Returns nothing for a mask that cannot be read before the graph runs. Only GraphProbe needs it.
    std::optional<size_t> (*count_visible_tokens)(const ggml_tensor& mask) = nullptr;

    /// Also true for a view of such a tensor.
    [[nodiscard]] bool is_kv_cache(const ggml_tensor& tensor) const;
    [[nodiscard]] bool computes_logits(const ggml_tensor& node) const;
    [[nodiscard]] bool is_long_rope_factors(const ggml_tensor& tensor) const;
};

}  // namespace reprise::executor
