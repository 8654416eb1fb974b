// RWKV's recurrences: WKV 6 and 7, and gated linear attention. Their state stays in llama.cpp's tensors.

#include <algorithm>

#include "executor/workspace.h"
#include "kernels/recurrent.h"

namespace reprise::executor {
namespace {

/// The inputs are [element, head, token], with the tokens of one sequence after those of another. `node`
/// holds the outputs in that order, followed by a square of final state for each head of each sequence. Calls
/// `advance(at, state, out)` for each token, where `at` is (head, token).
template <class Advance>
Step each_token(const Tensor& node, const Tensor& states, ThreadPool& threads, Advance advance) {
    return [&node, &states, &threads, advance] {
        const Tensor& input = *node.src[0];
        const size_t size = extent(input, 0);
        const size_t heads = extent(input, 1);
        const size_t sequences = extent(states, 1);
        const size_t tokens = extent(input, 2) / sequences;
        const std::span results(static_cast<float*>(node.data), extent(node, 0) * extent(node, 1));
        threads.run(sequences * heads, [&](size_t task, size_t /*thread*/) {
            const size_t head = task % heads;
            const size_t first_token = task / heads * tokens;
            const std::span<float> state =
                results.subspan((row_count(input) + task * size) * size, size * size);
            std::copy_n(static_cast<const float*>(states.data) + task * state.size(), state.size(),
                        state.begin());
            for (size_t token = first_token; token < first_token + tokens; ++token)
                advance({.i1 = head, .i2 = token}, state,
                        results.subspan((token * heads + head) * size, size));
        });
    };
}

kernels::LinearInput linear_input(const Tensor& node, const Tensor& decay, RowIndex at) {
    return {.query = row(*node.src[2], at),
            .key = row(*node.src[0], at),
            .value = row(*node.src[1], at),
            .decay = row(decay, at)};
}

}  // namespace

// ggml asserts that all inputs of these ops are contiguous.
Step plan_rwkv(const Tensor& node, Workspace& workspace) {
    switch (node.op) {
        case GGML_OP_RWKV_WKV6:
            return each_token(node, *node.src[5], workspace.threads,
                              [&node](RowIndex at, auto state, auto out) {
                                  kernels::wkv6(linear_input(node, *node.src[4], at),
                                                row(*node.src[3], {.i1 = at.i1}), state, out);
                              });
        case GGML_OP_GATED_LINEAR_ATTN:
            return each_token(node, *node.src[4], workspace.threads,
                              [&node, scale = float_parameter(node, 0)](RowIndex at, auto state, auto out) {
                                  kernels::gated_linear_attention(linear_input(node, *node.src[3], at), scale,
                                                                  state, out);
                              });
        case GGML_OP_RWKV_WKV7:
            return each_token(node, *node.src[6], workspace.threads,
                              [&node](RowIndex at, auto state, auto out) {
                                  kernels::wkv7({.query = row(*node.src[0], at),
                                                 .key = row(*node.src[2], at),
                                                 .value = row(*node.src[3], at),
                                                 .decay = row(*node.src[1], at),
                                                 .a = row(*node.src[4], at),
                                                 .b = row(*node.src[5], at)},
                                                state, out);
                              });
        default:
            return {};
    }
}

}  // namespace reprise::executor
