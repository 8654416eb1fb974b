// Nodes whose every row depends only on the same row of their inputs.

#include <array>
#include <optional>
#include <vector>

#include "executor/ops/alibi.h"
#include "executor/workspace.h"
#include "kernels/rows.h"

namespace reprise::executor {
namespace {

using kernels::Activation;
using kernels::Arithmetic;
using kernels::Norm;

/// A step that calls `body(index, row of the first input, row of the node)`.
template <class Body>
Step each_row(const Tensor& node, Workspace& workspace, Body body) {
    return [&node, &workspace, body] {
        for_each_row(workspace.threads, node,
                     [&](RowIndex at) { body(at, row(*node.src[0], at), row(node, at)); });
    };
}

/// The second input repeats along any dimension in which it is shorter.
Step plan_arithmetic(Arithmetic op, const Tensor& node, Workspace& workspace) {
    const Tensor& right = *node.src[1];
    if (!has_float_rows(right) || (right.ne[0] != node.ne[0] && right.ne[0] != 1)) return {};
    return each_row(node, workspace, [op, &right](RowIndex at, auto in, auto out) {
        const auto wrap = [&](size_t i, size_t dimension) {
            return i < extent(right, dimension) ? i : i % extent(right, dimension);
        };
        kernels::combine(op, in, row(right, {wrap(at.i1, 1), wrap(at.i2, 2), wrap(at.i3, 3)}), out);
    });
}

/// Adds the bias of the expert that each row went through.
Step plan_expert_bias(const Tensor& node, Workspace& workspace) {
    if (!has_float_rows(*node.src[1])) return {};
    return each_row(node, workspace, [&node](RowIndex at, auto in, auto out) {
        const size_t expert = index_at(*node.src[2], at.i1, {.i1 = at.i2});
        kernels::combine(Arithmetic::add, in, row(*node.src[1], {.i1 = expert}), out);
    });
}

Step plan_norm(Norm norm, const Tensor& node, Workspace& workspace) {
    return each_row(node, workspace,
                    [norm, epsilon = float_parameter(node, 0)](RowIndex /*at*/, auto in, auto out) {
                        kernels::normalize(norm, in, epsilon, out);
                    });
}

std::optional<Activation> activation_of(ggml_unary_op op) {
    switch (op) {
        case GGML_UNARY_OP_SILU:
            return Activation::silu;
        case GGML_UNARY_OP_GELU:
            return Activation::gelu;
        case GGML_UNARY_OP_GELU_ERF:
            return Activation::gelu_erf;
        case GGML_UNARY_OP_GELU_QUICK:
            return Activation::gelu_quick;
        case GGML_UNARY_OP_RELU:
            return Activation::relu;
        case GGML_UNARY_OP_SIGMOID:
            return Activation::sigmoid;
        case GGML_UNARY_OP_TANH:
            return Activation::tanh;
        case GGML_UNARY_OP_EXP:
            return Activation::exp;
        case GGML_UNARY_OP_SOFTPLUS:
            return Activation::softplus;
        default:
            return std::nullopt;
    }
}

Step plan_unary(const Tensor& node, Workspace& workspace) {
    const ggml_unary_op op = ggml_get_unary_op(&node);
    if (op == GGML_UNARY_OP_NEG) {
        return each_row(node, workspace, [](RowIndex /*at*/, auto in, auto out) {
            kernels::combine(Arithmetic::multiply, in, std::array{-1.0F}, out);
        });
    }
    if (op == GGML_UNARY_OP_XIELU) {
        const kernels::Xielu parameters{.alpha_n = float_parameter(node, 1),
                                        .alpha_p = float_parameter(node, 2),
                                        .beta = float_parameter(node, 3),
                                        .epsilon = float_parameter(node, 4)};
        return each_row(node, workspace, [parameters](RowIndex /*at*/, auto in, auto out) {
            kernels::xielu(parameters, in, out);
        });
    }
    const std::optional<Activation> f = activation_of(op);
    if (!f) return {};
    return each_row(node, workspace,
                    [f = *f](RowIndex /*at*/, auto in, auto out) { kernels::activate(f, in, {}, out); });
}

Step plan_row_sum(const Tensor& node, float divisor, Workspace& workspace) {
    return [&node, &workspace, divisor] {
        const Tensor& input = *node.src[0];
        for_each_row(workspace.threads, input,
                     [&](RowIndex at) { row(node, at)[0] = kernels::sum(row(input, at)) / divisor; });
    };
}

/// A router's weights, or attention that is not fused. Then dimension 2 is the head, and there may be a mask,
/// which ALiBi's slopes multiply, and sinks.
Step plan_softmax(const Tensor& node, Workspace& workspace) {
    return each_row(
        node, workspace,
        [mask = node.src[1], sinks = node.src[2], factor = float_parameter(node, 0),
         slopes = alibi_slopes(float_parameter(node, 1), extent(node, 2))](RowIndex at, auto in, auto out) {
            kernels::scale(in, factor, 0, out);
            if (mask != nullptr) {
                thread_local std::vector<float> biases;
                biases.resize(out.size());
                decode_row(*mask,
                           row_data(*mask, {at.i1, at.i2 % extent(*mask, 2), at.i3 % extent(*mask, 3)}),
                           biases);
                if (slopes[at.i2] > 0) kernels::scale(biases, slopes[at.i2], 0, biases);
                kernels::combine(Arithmetic::add, out, biases, out);
            }
            kernels::softmax(out, sinks != nullptr ? std::optional(row(*sinks, {})[at.i2]) : std::nullopt,
                             out);
        });
}

/// Calls `unit(gate, factor, out)`. Without a second input, gate and factor are the halves of the first.
template <class Unit>
Step plan_gated(const Tensor& node, Workspace& workspace, Unit unit) {
    const Tensor* second = node.src[1];
    if (second != nullptr && !has_float_rows(*second)) return {};
    return each_row(node, workspace,
                    [unit, second, swapped = node.op_params[1] != 0](RowIndex at, auto in, auto out) {
                        if (second != nullptr) return unit(in, row(*second, at), out);
                        const auto low = in.first(out.size());
                        const auto high = in.last(out.size());
                        return swapped ? unit(high, low, out) : unit(low, high, out);
                    });
}

Step plan_glu(const Tensor& node, Workspace& workspace) {
    const auto plain = [&](Activation f) {
        return plan_gated(node, workspace,
                          [f](auto gate, auto factor, auto out) { kernels::activate(f, gate, factor, out); });
    };
    switch (ggml_get_glu_op(&node)) {
        case GGML_GLU_OP_SWIGLU:
            return plain(Activation::silu);
        case GGML_GLU_OP_GEGLU:
            return plain(Activation::gelu);
        case GGML_GLU_OP_GEGLU_ERF:
            return plain(Activation::gelu_erf);
        case GGML_GLU_OP_GEGLU_QUICK:
            return plain(Activation::gelu_quick);
        case GGML_GLU_OP_REGLU:
            return plain(Activation::relu);
        case GGML_GLU_OP_SWIGLU_OAI:
            return plan_gated(node, workspace,
                              [steepness = float_parameter(node, 2), limit = float_parameter(node, 3)](
                                  auto gate, auto factor, auto out) {
                                  kernels::clamped_swiglu(gate, factor, steepness, limit, out);
                              });
        default:
            return {};
    }
}

}  // namespace

Step plan_row_wise(const Tensor& node, Workspace& workspace) {
    if (node.src[0] == nullptr || !has_float_rows(node, *node.src[0])) return {};
    switch (node.op) {
        case GGML_OP_ADD:
            return plan_arithmetic(Arithmetic::add, node, workspace);
        case GGML_OP_SUB:
            return plan_arithmetic(Arithmetic::subtract, node, workspace);
        case GGML_OP_MUL:
            return plan_arithmetic(Arithmetic::multiply, node, workspace);
        case GGML_OP_DIV:
            return plan_arithmetic(Arithmetic::divide, node, workspace);
        case GGML_OP_SQR:
            return each_row(node, workspace, [](RowIndex /*at*/, auto in, auto out) {
                kernels::combine(Arithmetic::multiply, in, in, out);
            });
        case GGML_OP_SUM_ROWS:
            return plan_row_sum(node, 1, workspace);
        case GGML_OP_MEAN:
            return plan_row_sum(node, static_cast<float>(node.src[0]->ne[0]), workspace);
        case GGML_OP_SOFT_MAX:
            return plan_softmax(node, workspace);
        case GGML_OP_ADD_ID:
            return plan_expert_bias(node, workspace);
        case GGML_OP_RMS_NORM:
            return plan_norm(Norm::rms, node, workspace);
        case GGML_OP_NORM:
            return plan_norm(Norm::layer, node, workspace);
        case GGML_OP_L2_NORM:
            return plan_norm(Norm::l2, node, workspace);
        case GGML_OP_UNARY:
            return plan_unary(node, workspace);
        case GGML_OP_GLU:
            return plan_glu(node, workspace);
        case GGML_OP_SCALE:
            return each_row(
                node, workspace,
                [factor = float_parameter(node, 0), bias = float_parameter(node, 1)](
                    RowIndex /*at*/, auto in, auto out) { kernels::scale(in, factor, bias, out); });
        default:
            return {};
    }
}

}  // namespace reprise::executor
