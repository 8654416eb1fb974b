#include "kernels/matmul.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <type_traits>

#include "kernels/operand_layout.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul.cpp"
#include <hwy/foreach_target.h>

#include "kernels/gemm-inl.h"
#include "kernels/quantized_matmul-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

template <WeightType kType>
using Element =
    std::conditional_t<kType == WeightType::f32, float,
                       std::conditional_t<kType == WeightType::f16, hwy::float16_t, hwy::bfloat16_t>>;

template <class T>
void multiply_floats(const T* weights, const float* activations, size_t columns, std::span<float> out) {
    const size_t tokens = out.size() / kPanelRows;
    const size_t count = columns * kPanelRows;
    const auto run = [&]<class U>(const U* right) {
        gemm<U>({.a = activations,
                 .a_stride = columns,
                 .b = right,
                 .b_stride = kPanelRows,
                 .c = out.data(),
                 .c_stride = kPanelRows,
                 .rows = tokens,
                 .depth = columns,
                 .columns = kPanelRows,
                 .accumulate = true},
                weights + count, count * sizeof(T));
    };
    if (std::is_same_v<T, float> || tokens <= kGemmRows) return run(weights);
    HWY_ALIGN float widened[kFloatSlice * kPanelRows];
    widen(weights, count, widened);
    run(widened);
}

template <size_t kRows>
void dot_tile(const float* rows, std::span<const float> vector, float* out) {
    const size_t size = vector.size();
    FixedSum sums[kRows];
    for_each_part(size, [&](size_t part, size_t at, size_t count) {
        const Floats right = load(vector.data() + at, count);
        REPRISE_UNROLLED
        for (size_t r = 0; r < kRows; ++r)
            sums[r].add_product(part, load(rows + r * size + at, count), right);
    });
    REPRISE_UNROLLED
    for (size_t r = 0; r < kRows; ++r) out[r] = sums[r].total();
}

}  // namespace

void fill_operand(const Operand& operand, size_t token, std::span<const float> row) {
    with_type(operand.type, [&]<WeightType kType>() {
        for_each_slice(operand, token, [&](size_t first, size_t columns, std::byte* data) {
            if constexpr (is_quantized(kType)) {
                auto* block = reinterpret_cast<ActivationBlock*>(data);
                for (size_t at = first; at < first + columns; at += kBlockColumns) {
                    quantize_block<Format<kType>>(&row[at], *block++);
                }
            } else {
                std::memcpy(data, &row[first], columns * sizeof(float));
            }
        });
    });
}

void multiply_panel(const std::byte* panel, const Operand& operand, size_t first_token,
                    std::span<float> out) {
    const size_t tokens = out.size() / kPanelRows;
    std::ranges::fill(out, 0.0F);
    with_type(operand.type, [&]<WeightType kType>() {
        for_each_slice(operand, first_token, [&](size_t first, size_t columns, const std::byte* data) {
            const std::byte* weights = panel + panel_bytes(kType, first);
            if constexpr (is_quantized(kType)) {
                multiply_slice<Format<kType>>(weights, reinterpret_cast<const ActivationBlock*>(data),
                                              columns / kBlockColumns, tokens, out.data());
            } else {
                multiply_floats(reinterpret_cast<const Element<kType>*>(weights),
                                reinterpret_cast<const float*>(data), columns, out);
            }
        });
    });
}

void read_panel_row(WeightType type, const std::byte* panel, size_t row, std::span<float> out) {
    with_type(type, [&]<WeightType kType>() {
        if constexpr (is_quantized(kType)) {
            dequantize_row<Format<kType>>(panel, row, out);
        } else {
            const auto* weights = reinterpret_cast<const Element<kType>*>(panel);
            for (size_t i = 0; i < out.size(); ++i)
                out[i] = hwy::ConvertScalarTo<float>(weights[i * kPanelRows + row]);
        }
    });
}

void dot_rows(std::span<const float> rows, std::span<const float> vector, std::span<float> out) {
    constexpr size_t kRows = 4;
    size_t row = 0;
    for (; row + kRows <= out.size(); row += kRows)
        dot_tile<kRows>(&rows[row * vector.size()], vector, &out[row]);
    for (; row < out.size(); ++row) dot_tile<1>(&rows[row * vector.size()], vector, &out[row]);
}

}  // namespace reprise::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::kernels {

HWY_EXPORT(fill_operand);
HWY_EXPORT(multiply_panel);
HWY_EXPORT(read_panel_row);
HWY_EXPORT(dot_rows);

size_t Operand::bytes() const {
    return operand_row_bytes(type, columns) * tokens;
}

void fill_operand(const Operand& operand, size_t token, std::span<const float> row) {
    assert(token < operand.tokens && row.size() == operand.columns);
    HWY_DYNAMIC_DISPATCH(fill_operand)(operand, token, row);
}

void multiply_panel(const std::byte* panel, const Operand& operand, size_t first_token,
                    std::span<float> out) {
    assert(first_token + out.size() / kPanelRows <= operand.tokens);
    HWY_DYNAMIC_DISPATCH(multiply_panel)(panel, operand, first_token, out);
}

void read_panel_row(WeightType type, const std::byte* panel, size_t row, std::span<float> out) {
    HWY_DYNAMIC_DISPATCH(read_panel_row)(type, panel, row, out);
}

void dot_rows(std::span<const float> rows, std::span<const float> vector, std::span<float> out) {
    assert(rows.size() == vector.size() * out.size());
    HWY_DYNAMIC_DISPATCH(dot_rows)(rows, vector, out);
}

}  // namespace reprise::kernels
#endif
