// Mean pooling, which llama.cpp writes as a matmul over all rows of the batch.

#include <algorithm>

#include "executor/workspace.h"

namespace reprise::executor {
namespace {

/// `states` is [token, element], and `shares` is [token, text], with zeros outside the text. Summing from the
/// text's first token makes the result independent of the text's position in the batch.
void average(const Tensor& node, const Tensor& states, const Tensor& shares, ThreadPool& threads) {
    for_each_row(threads, node, [&](RowIndex text) {
        const std::span<const float> all = row(shares, text);
        const auto counts = [](float share) { return share != 0; };
        const auto first = std::ranges::find_if(all, counts);
        const auto last = std::ranges::find_last_if(all, counts).begin();
        const std::span<const float> own(first, last == all.end() ? last : last + 1);
        for (size_t element = 0; element < extent(node, 0); ++element) {
            kernels::dot_rows(
                row(states, {.i1 = element}).subspan(static_cast<size_t>(first - all.begin()), own.size()),
                own, row(node, text).subspan(element, 1));
        }
    });
}

}  // namespace

Step plan_pooling(const Tensor& node, Workspace& workspace) {
    if (node.op != GGML_OP_MUL_MAT) return {};
    const Tensor& states = *node.src[0];
    const Tensor& shares = *node.src[1];
    if (states.op != GGML_OP_CONT || (shares.flags & GGML_TENSOR_FLAG_INPUT) == 0) return {};
    if (!has_float_rows(node, states, shares) || !ggml_is_matrix(&node)) return {};
    return [&] { average(node, states, shares, workspace.threads); };
}

}  // namespace reprise::executor
