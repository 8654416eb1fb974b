// Nodes that only move numbers: row look-ups, copies and concatenation.

#include <cstring>

#include "executor/workspace.h"
#include "kernels/rows.h"

namespace reprise::executor {
namespace {

void look_up_rows(const Tensor& node, Workspace& workspace) {
    const Tensor& table = *node.src[0];
    // Embeddings that double as the output matrix were packed. Reading the file would load them twice.
    const PackedWeights* packed = table.ne[2] * table.ne[3] == 1 ? workspace.weights->find(table) : nullptr;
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

/// Copies between float tensors of one shape and any strides.
void copy(const Tensor& from, const Tensor& to, ThreadPool& threads) {
    for_each_row(threads, from, [&](RowIndex at) {
        const std::byte* in = row_data(from, at);
        std::byte* out = row_data(to, at);
        if (has_dense_rows(from) && has_dense_rows(to)) {
            std::memmove(out, in, extent(from, 0) * sizeof(float));
            return;
        }
        for (size_t i = 0; i < extent(from, 0); ++i)
            std::memcpy(out + i * to.nb[0], in + i * from.nb[0], sizeof(float));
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

/// Casts to F16, and writes to rows of F16: what attention without pages reads.
Step plan_narrowing(const Tensor& node, ThreadPool& threads) {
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
    if (has_half_rows(node)) return plan_narrowing(node, workspace.threads);
    if (!has_float_rows(node)) return {};
    const bool is_from_floats = node.src[0]->type == GGML_TYPE_F32;
    switch (node.op) {
        case GGML_OP_GET_ROWS:
            if (!can_decode_rows(*node.src[0])) return {};
            return [&] { look_up_rows(node, workspace); };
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
