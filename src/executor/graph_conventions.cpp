#include "executor/graph_conventions.h"

#include <algorithm>
#include <string_view>

#include "executor/tensor.h"

namespace reprise::executor {

namespace {

bool name_starts_with_any(const Tensor& tensor, const std::vector<std::string>& prefixes) {
    const std::string_view name = ggml_get_name(&tensor);
    return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

}  // namespace

bool GraphConventions::is_kv_cache(const Tensor& tensor) const {
    return name_starts_with_any(storage_of(tensor), kv_cache_prefixes);
}

bool GraphConventions::computes_logits(const Tensor& node) const {
    return node.op == GGML_OP_MUL_MAT &&
           std::ranges::contains(output_weights, std::string_view(ggml_get_name(node.src[0])));
}

bool GraphConventions::is_long_rope_factors(const Tensor& tensor) const {
    return name_starts_with_any(tensor, long_rope_prefixes);
}

}  // namespace reprise::executor
