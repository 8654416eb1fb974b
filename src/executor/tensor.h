#pragma once

#include <ggml.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

// Accessors for ggml tensors. A row runs along dimension 0.
namespace reprise::executor {

using Tensor = ggml_tensor;

/// A row's index in dimensions 1 to 3.
struct RowIndex {
    size_t i1 = 0;
    size_t i2 = 0;
    size_t i3 = 0;
};

inline size_t extent(const Tensor& tensor, size_t dimension) {
    return static_cast<size_t>(tensor.ne[dimension]);
}

inline size_t row_count(const Tensor& tensor) {
    return extent(tensor, 1) * extent(tensor, 2) * extent(tensor, 3);
}

inline RowIndex row_index(const Tensor& tensor, size_t row) {
    const size_t plane = row / extent(tensor, 1);
    return {.i1 = row % extent(tensor, 1), .i2 = plane % extent(tensor, 2), .i3 = plane / extent(tensor, 2)};
}

inline std::byte* row_data(const Tensor& tensor, RowIndex at) {
    return static_cast<std::byte*>(tensor.data) + at.i1 * tensor.nb[1] + at.i2 * tensor.nb[2] +
           at.i3 * tensor.nb[3];
}

/// For tensors that pass has_float_rows().
inline std::span<float> row(const Tensor& tensor, RowIndex at) {
    return {reinterpret_cast<float*>(row_data(tensor, at)), extent(tensor, 0)};
}

/// Element `i0` of a row of 32-bit indexes.
inline size_t index_at(const Tensor& indexes, size_t i0, RowIndex at) {
    return static_cast<size_t>(*reinterpret_cast<const int32_t*>(row_data(indexes, at) + i0 * indexes.nb[0]));
}

inline bool has_dense_rows(const Tensor& tensor) {
    return tensor.nb[0] == ggml_type_size(tensor.type) || tensor.ne[0] == 1;
}

inline bool has_float_rows(const Tensor& tensor) {
    return tensor.type == GGML_TYPE_F32 && has_dense_rows(tensor);
}

template <class... More>
bool has_float_rows(const Tensor& first, const More&... more) {
    return has_float_rows(first) && has_float_rows(more...);
}

inline bool has_half_rows(const Tensor& tensor) {
    return tensor.type == GGML_TYPE_F16 && has_dense_rows(tensor);
}

/// For tensors that pass has_half_rows().
inline std::span<uint16_t> half_row(const Tensor& tensor, RowIndex at) {
    return {reinterpret_cast<uint16_t*>(row_data(tensor, at)), extent(tensor, 0)};
}

/// A view of a contiguous F32 `tensor` with the dimensions of `shape`.
inline Tensor reshaped(Tensor tensor, const Tensor& shape) {
    size_t stride = sizeof(float);
    for (size_t dimension = 0; dimension < GGML_MAX_DIMS; ++dimension) {
        tensor.ne[dimension] = shape.ne[dimension];
        tensor.nb[dimension] = stride;
        stride *= extent(shape, dimension);
    }
    return tensor;
}

/// The tensor whose memory this one is a view of, or itself.
inline const Tensor& storage_of(const Tensor& tensor) {
    return *(tensor.view_src != nullptr ? tensor.view_src : &tensor);
}

/// Whether llama.cpp would compute anything for this node.
inline bool does_work(const Tensor& node) {
    const bool is_view = node.op == GGML_OP_NONE || node.op == GGML_OP_RESHAPE || node.op == GGML_OP_VIEW ||
                         node.op == GGML_OP_PERMUTE || node.op == GGML_OP_TRANSPOSE;
    return !is_view && (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && !ggml_is_empty(&node);
}

/// Sets whether llama.cpp skips a node. The node keeps its op and parameters.
inline void set_skipped(Tensor& node, bool skipped) {
    node.flags = skipped ? node.flags & ~GGML_TENSOR_FLAG_COMPUTE : node.flags | GGML_TENSOR_FLAG_COMPUTE;
}

inline float float_parameter(const Tensor& node, size_t index) {
    return std::bit_cast<float>(node.op_params[index]);
}

}  // namespace reprise::executor
