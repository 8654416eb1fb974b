// Recurrent layers: SSM convolution, SSM scan and gated delta net. Their state stays in llama.cpp's tensors.

#include <algorithm>
#include <cmath>

#include "executor/workspace.h"
#include "kernels/recurrent.h"

namespace reprise::executor {
namespace {

/// `count` floats of a contiguous tensor, from float number `first`.
std::span<float> floats(const Tensor& tensor, size_t first, size_t count) {
    return {static_cast<float*>(tensor.data) + first, count};
}

/// The input is [time, channel, sequence], the node [channel, token, sequence].
void convolve(const Tensor& node, ThreadPool& threads) {
    constexpr size_t kChannels = 64;
    const Tensor& input = *node.src[0];
    const size_t width = extent(*node.src[1], 0);
    const size_t groups = divide_up(extent(node, 0), kChannels);
    threads.run(groups * extent(node, 2), [&](size_t task, size_t /*thread*/) {
        const size_t sequence = task / groups;
        const size_t first = task % groups * kChannels;
        const size_t count = std::min(kChannels, extent(node, 0) - first);
        for (size_t token = 0; token < extent(node, 1); ++token) {
            kernels::convolve(&row(input, {first, sequence})[token], input.nb[1] / sizeof(float),
                              floats(*node.src[1], first * width, count * width),
                              row(node, {token, sequence}).subspan(first, count));
        }
    });
}

/// Some of a head's values, with their rows of its state and their outputs.
struct Rows {
    std::span<const float> values;
    std::span<float> state;
    std::span<float> out;
};

/// `node` holds the outputs of all heads, tokens and sequences, followed by the final states.
/// Calls `advance(at, rows)` for each token, where `at` is (head, token, sequence) in `values`.
/// A task takes few enough state rows to keep them in the L1 cache across all tokens.
template <class First, class Advance>
void for_each_head(const Tensor& node, const Tensor& values, size_t row_size, ThreadPool& threads,
                   const First& first_state, const Advance& advance) {
    constexpr size_t kTaskFloats = 4096;
    const size_t size = extent(values, 0);
    const size_t heads = extent(values, 1);
    const size_t tokens = extent(values, 2);
    const size_t task_rows = divide_up(kTaskFloats, row_size);
    const size_t parts = divide_up(size, task_rows);
    threads.run(parts * heads * extent(values, 3), [&](size_t task, size_t /*thread*/) {
        const size_t head = task / parts;
        const size_t first = task % parts * task_rows;
        const size_t count = std::min(task_rows, size - first);
        RowIndex at{.i1 = head % heads, .i3 = head / heads};
        const std::span<float> state =
            floats(node, size * row_count(values) + (head * size + first) * row_size, count * row_size);
        std::copy_n(first_state(at) + first * row_size, state.size(), state.begin());
        for (; at.i2 < tokens; ++at.i2) {
            advance(at, Rows{.values = row(values, at).subspan(first, count),
                             .state = state,
                             .out = floats(node, ((at.i3 * tokens + at.i2) * heads + at.i1) * size + first,
                                           count)});
        }
    });
}

float softplus(float x) {
    return x > 20 ? x : static_cast<float>(std::log1p(std::exp(double{x})));
}

void scan(const Tensor& node, ThreadPool& threads) {
    const auto& [states, x, step, a, b, c, ids, unused7, unused8, unused9] = node.src;
    for_each_head(
        node, *x, extent(*states, 0), threads,
        [&](RowIndex at) { return row(*states, {.i2 = at.i1, .i3 = index_at(*ids, at.i3, {})}).data(); },
        [&](RowIndex at, const Rows& rows) {
            const RowIndex group{at.i1 / (extent(*x, 1) / extent(*b, 1)), at.i2, at.i3};
            kernels::scan({.x = rows.values,
                           .step = softplus(row(*step, {at.i2, at.i3})[at.i1]),
                           .a = row(*a, {.i1 = at.i1}),
                           .b = row(*b, group),
                           .c = row(*c, group)},
                          rows.state, rows.out);
        });
}

void delta_net(const Tensor& node, ThreadPool& threads) {
    const auto& [query, key, value, decay, rate, states, unused6, unused7, unused8, unused9] = node.src;
    const size_t state_size = extent(*value, 0) * extent(*value, 0);
    const auto shared = [&](const Tensor& tensor, RowIndex at) {
        return row(tensor,
                   {at.i1 % extent(tensor, 1), at.i2, at.i3 / (extent(*value, 3) / extent(tensor, 3))});
    };
    for_each_head(
        node, *value, extent(*value, 0), threads,
        [&](RowIndex at) {
            return floats(*states, (at.i3 * extent(*value, 1) + at.i1) * state_size, state_size).data();
        },
        [&](RowIndex at, const Rows& rows) {
            kernels::delta_rule({.query = shared(*query, at),
                                 .key = shared(*key, at),
                                 .value = rows.values,
                                 .decay = row(*decay, at),
                                 .rate = row(*rate, at)[0]},
                                rows.state, rows.out);
        });
}

/// Whether `node` holds only the final states after its outputs, and none of earlier tokens to roll back to.
/// Builds of llama.cpp ask for those in different ways, but the node's size always tells.
bool keeps_only_final_states(const Tensor& node, const Tensor& values, int64_t row_size) {
    return ggml_nelements(&node) ==
           ggml_nelements(&values) + row_size * values.ne[0] * values.ne[1] * values.ne[3];
}

}  // namespace

// llama.cpp's graph builders assert the types and strides that these rely on.
Step plan_recurrence(const Tensor& node, Workspace& workspace) {
    switch (node.op) {
        case GGML_OP_SSM_CONV:
            if (!has_float_rows(*node.src[0], *node.src[1]) || !ggml_is_contiguous(node.src[1])) return {};
            return [&] { convolve(node, workspace.threads); };
        case GGML_OP_SSM_SCAN:
            if (!keeps_only_final_states(node, *node.src[1], node.src[0]->ne[0])) return {};
            return [&] { scan(node, workspace.threads); };
        case GGML_OP_GATED_DELTA_NET:
            if (!keeps_only_final_states(node, *node.src[2], node.src[2]->ne[0])) return {};
            return [&] { delta_net(node, workspace.threads); };
        default:
            return {};
    }
}

}  // namespace reprise::executor
