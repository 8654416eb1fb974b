#include "kernels/matmul.h"

#include <algorithm>
#include <cassert>
#include <cstring>
#include <type_traits>

#include "kernels/codebook.h"
#include "kernels/operand_layout.h"
#include "kernels/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matmul.cpp"
#include <hwy/foreach_target.h>

#include "kernels/amx_matmul-inl.h"
#include "kernels/gemm-inl.h"
#include "kernels/quantized_matmul-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::kernels::HWY_NAMESPACE {
namespace {

template <WeightType kType>
using Element =
    std::conditional_t<kType == WeightType::f32, float,
                       std::conditional_t<kType == WeightType::f16, hwy::float16_t, hwy::bfloat16_t>>;

template <class Source>
void multiply_quantized(const std::byte* weights, const ActivationBlock* activations, size_t blocks,
                        size_t tokens, float* out) {
#if HWY_TARGET == HWY_AVX3_DL
    if constexpr (Source::kScales == 1) {
        if (tokens >= kAmxLeastTokens && uses_amx())
            return multiply_slice_on_amx<Source>(weights, activations, blocks, tokens, out);
    }
#endif
    multiply_slice<Source>(weights, activations, blocks, tokens, out);
}

template <class T>
void multiply_floats(const T* weights, const float* activations, size_t columns, std::span<float> out) {
    const size_t tokens = out.size() / kPanelRows;
    const size_t count = columns * kPanelRows;
    // NOLINTNEXTLINE(readability-suspicious-call-argument): the weights are the right side, transposed.
    Prefetcher next(weights + count, count * sizeof(T), gemm_steps(tokens, columns, kPanelRows));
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
                next);
    };
    if (std::is_same_v<T, float> || tokens <= kGemmRows) return run(weights);
    HWY_ALIGN float widened[kFloatSlice * kPanelRows];
    widen(weights, count, widened);
    run(widened);
}

/// As multiply_one does for quantised weights.
template <class T>
void multiply_one_by_floats(Panels panels, const float* activations, size_t columns, float* out) {
    constexpr size_t kVectors = kPanelRows / kLanes;
    constexpr size_t kColumnBytes = kPanelRows * sizeof(T);
    const PanelFetches<kSteps * kColumnBytes> fetches(panels, 1024);
    for (size_t first = 0; first < columns; first += kSteps, panels.first += kSteps * kColumnBytes) {
        for (size_t panel = 0; panel < panels.count; ++panel) {
            Floats sums[1][kVectors];
            REPRISE_UNROLLED
            for (size_t v = 0; v < kVectors; ++v) sums[0][v] = load(out + panel * kPanelRows + v * kLanes);
            REPRISE_UNROLLED
            for (size_t step = 0; step < kSteps; ++step) {
                if (first + step == columns) break;
                fetches.turn(panels.first, panel).issue(step);
                gemm_step(activations + first + step, 0,
                          reinterpret_cast<const T*>(panels[panel]) + step * kPanelRows, sums);
            }
            REPRISE_UNROLLED
            for (size_t v = 0; v < kVectors; ++v) store(sums[0][v], out + panel * kPanelRows + v * kLanes);
        }
    }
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
                multiply_quantized<Format<kType>>(weights, reinterpret_cast<const ActivationBlock*>(data),
                                                  columns / kBlockColumns, tokens, out.data());
            } else {
                multiply_floats(reinterpret_cast<const Element<kType>*>(weights),
                                reinterpret_cast<const float*>(data), columns, out);
            }
        });
    });
}

void multiply_panels(Panels panels, const Operand& operand, size_t token, std::span<float> out) {
#if HWY_TARGET == HWY_SSE2  // Its arithmetic is slower than memory, and the code would take long to compile.
    for (size_t i = 0; i < panels.count; ++i)
        HWY_NAMESPACE::multiply_panel(panels[i], operand, token, out.subspan(i * kPanelRows, kPanelRows));
#else
    std::ranges::fill(out, 0.0F);
    with_type(operand.type, [&]<WeightType kType>() {
        for_each_slice(operand, token, [&](size_t first, size_t columns, const std::byte* data) {
            Panels slices = panels;
            slices.first += panel_bytes(kType, first);
            if constexpr (is_quantized(kType)) {
                multiply_one<Format<kType>>(slices, reinterpret_cast<const ActivationBlock*>(data),
                                            columns / kBlockColumns, out.data());
            } else {
                multiply_one_by_floats<Element<kType>>(slices, reinterpret_cast<const float*>(data), columns,
                                                       out.data());
            }
        });
    });
#endif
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
HWY_EXPORT(multiply_panels);
HWY_EXPORT(read_panel_row);
HWY_EXPORT(dot_rows);

size_t Operand::bytes() const {
    return operand_row_bytes(type, columns) * tokens;
}

void fill_operand(const Operand& operand, size_t token, std::span<const float> row) {
    assert(is_ready(operand.type) && token < operand.tokens && row.size() == operand.columns);
    HWY_DYNAMIC_DISPATCH(fill_operand)(operand, token, row);
}

void multiply_panel(const std::byte* panel, const Operand& operand, size_t first_token,
                    std::span<float> out) {
    assert(first_token + out.size() / kPanelRows <= operand.tokens);
    HWY_DYNAMIC_DISPATCH(multiply_panel)(panel, operand, first_token, out);
}

void multiply_panels(Panels panels, const Operand& operand, size_t token, std::span<float> out) {
    assert(token < operand.tokens && panels.count <= kStreams && out.size() == panels.count * kPanelRows);
    HWY_DYNAMIC_DISPATCH(multiply_panels)(panels, operand, token, out);
}

void read_panel_row(WeightType type, const std::byte* panel, size_t row, std::span<float> out) {
    assert(is_ready(type));
    HWY_DYNAMIC_DISPATCH(read_panel_row)(type, panel, row, out);
}

void dot_rows(std::span<const float> rows, std::span<const float> vector, std::span<float> out) {
    assert(rows.size() == vector.size() * out.size());
    HWY_DYNAMIC_DISPATCH(dot_rows)(rows, vector, out);
}

}  // namespace reprise::kernels
#endif
