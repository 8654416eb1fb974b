#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/matmul.h"

// How an Operand lies in memory. Its columns are cut into slices whose weights fit the first-level cache.
// A slice holds its columns of the first token, then of the second, so that a product reads it in order.
namespace reprise::kernels {

/// 32 activations as signed bytes.
struct ActivationBlock {
    std::array<int32_t, 8> quants;
    float scale;
    // One for each of the weights' scales:
    std::array<float, 2> sums;    ///< Of the activations, for weights with a minimum.
    std::array<int32_t, 2> bias;  ///< Undoes the offset that makes weights unsigned.
};

inline constexpr size_t kLargestSlice = 640;
inline constexpr size_t kFloatSlice = 128;

constexpr bool is_quantized(WeightType type) {
    return block_layout(type).columns > 1;
}

constexpr size_t operand_row_bytes(WeightType type, size_t columns) {
    return is_quantized(type) ? columns / 32 * sizeof(ActivationBlock) : columns * sizeof(float);
}

/// Calls `body(first_column, columns, data)` for each slice, with the data of `token` and those after it.
template <class Body>
void for_each_slice(const Operand& operand, size_t token, const Body& body) {
    size_t slice = kFloatSlice;
    if (is_quantized(operand.type)) slice = operand.columns <= kLargestSlice ? operand.columns : 512;
    for (size_t first = 0; first < operand.columns; first += slice) {
        const size_t columns = std::min(slice, operand.columns - first);
        body(first, columns,
             operand.data + operand_row_bytes(operand.type, first) * operand.tokens +
                 operand_row_bytes(operand.type, columns) * token);
    }
}

}  // namespace reprise::kernels
