// Nodes that only move numbers: row look-ups, copies and concatenation.

#include <algorithm>
#include <cstring>

#include "executor/workspace.h"
#include "kernels/rows.h"

namespace reprise::executor {
namespace {

void get_rows(const Tensor& node, Workspace& workspace) {
    const Tensor& table = *node.src[0];
    // Packed, a table is in the shared file, and tied embeddings are also the output matrix. Beside a GPU it
    // would only be a second copy.
    const bool packs = table.ne[2] * table.ne[3] == 1 && !workspace.is_cpu_share;
    const PackedWeights* packed = packs ? workspace.weights->pack(table, workspace.threads) : nullptr;
    if (packed == nullptr) workspace.detach(table);
    for_each_row(workspace.threads, node, [&](RowIndex at) {
        const size_t index = index_at(*node.src[1], at.i1, {.i1 = at.i2, .i2 = at.i3});
        if (packed != nullptr) {
            kernels::read_panel_row(packed->type, packed->panel(0, index / kernels::kPanelRows),
                                    index % kernels::kPanelRows, row(node, at));
        } else {
            decode_row(table, row_data(table, {index, at.i2, at.i3}), row(node, at));
        }
    });
}

/// Whether both are contiguous, of one shape, and do not overlap.
bool are_separate_blocks(const Tensor& a, const Tensor& b) {
    const auto [low, high] =
        std::minmax({std::bit_cast<uintptr_t>(a.data), std::bit_cast<uintptr_t>(b.data)});
    return ggml_are_same_shape(&a, &b) && ggml_is_contiguous(&a) && ggml_is_contiguous(&b) &&
           high - low >= ggml_nbytes(&a);
}

/// Copies a recurrent state, which is one long row, on all threads.
void copy_in_pieces(const Tensor& from, const Tensor& to, ThreadPool& threads) {
    constexpr size_t kPieceBytes = size_t{64} * 1024;
    const size_t bytes = ggml_nbytes(&from);
    threads.run(divide_up(bytes, kPieceBytes), [&](size_t piece, size_t /*thread*/) {
        const size_t at = piece * kPieceBytes;
        std::memcpy(static_cast<std::byte*>(to.data) + at, static_cast<const std::byte*>(from.data) + at,
                    std::min(kPieceBytes, bytes - at));
    });
}

/// Copies between float tensors of one shape and any strides.
void copy(const Tensor& from, const Tensor& to, ThreadPool& threads) {
    if (are_separate_blocks(from, to)) {
        copy_in_pieces(from, to, threads);
        return;
    }
    // Rows this short are not worth a call to memmove, and a convolution's state has thousands of them.
    constexpr size_t kShortRow = 8;
    const size_t size = extent(from, 0);
    const bool moves_rows = size > kShortRow && has_dense_rows(from) && has_dense_rows(to);
    for_each_row(threads, from, [&, in_step = from.nb[0], out_step = to.nb[0]](RowIndex at) {
        const std::byte* in = row_data(from, at);
        std::byte* out = row_data(to, at);
        if (moves_rows) {
            std::memmove(out, in, size * sizeof(float));
            return;
        }
        for (size_t i = 0; i < size; ++i) std::memcpy(out + i * out_step, in + i * in_step, sizeof(float));
    });
}

Step plan_plain_copy(const Tensor& node, ThreadPool& threads) {
    const Tensor& from = *node.src[0];
    if (ggml_are_same_shape(&from, &node)) return [&] { copy(from, node, threads); };
    if (ggml_is_contiguous(&node)) return [&] { copy(from, reshaped(node, from), threads); };
    if (ggml_is_contiguous(&from)) return [&] { copy(reshaped(from, node), node, threads); };
    return {};
}

void concatenate(const Tensor& node, size_t dimension, ThreadPool& threads) {
    Tensor rest = node;
    copy(*node.src[0], rest, threads);
    rest.data = static_cast<std::byte*>(node.data) + extent(*node.src[0], dimension) * node.nb[dimension];
    copy(*node.src[1], rest, threads);
}

/// Casts to F16, and SET_ROWS into F16: the nodes that feed attention without pages.
Step plan_cast_to_f16(const Tensor& node, ThreadPool& threads) {
    const Tensor& from = *node.src[0];
    if (!has_float_rows(from)) return {};
    if (node.op == GGML_OP_CPY && ggml_are_same_shape(&from, &node)) {
        return [&] {
            for_each_row(threads, from,
                         [&](RowIndex at) { kernels::narrow(row(from, at), half_row(node, at)); });
        };
    }
    if (node.op == GGML_OP_SET_ROWS && ggml_is_matrix(&from) && node.src[1]->type == GGML_TYPE_I64) {
        return [&] {
            const auto* places = static_cast<const int64_t*>(node.src[1]->data);
            for_each_row(threads, from, [&](RowIndex at) {
                kernels::narrow(row(from, at), half_row(node, {.i1 = static_cast<size_t>(places[at.i1])}));
            });
        };
    }
    return {};
}

}  // namespace

Step plan_copy(const Tensor& node, Workspace& workspace) {
    if (node.src[0] == nullptr) return {};
    if (has_half_rows(node)) return plan_cast_to_f16(node, workspace.threads);
    if (!has_float_rows(node)) return {};
    const bool is_from_floats = node.src[0]->type == GGML_TYPE_F32;
    switch (node.op) {
        case GGML_OP_GET_ROWS:
            if (!can_decode_rows(*node.src[0])) return {};
            return [&] { get_rows(node, workspace); };
        case GGML_OP_CPY:
        case GGML_OP_CONT:
        case GGML_OP_DUP:
            return is_from_floats ? plan_plain_copy(node, workspace.threads) : Step();
        case GGML_OP_CONCAT:
            if (!is_from_floats) return {};
            return [&, dimension = static_cast<size_t>(node.op_params[0])] {
                concatenate(node, dimension, workspace.threads);
            };
        default:
            return {};
    }
}

}  // namespace reprise::executor
