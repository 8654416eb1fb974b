#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace reprise::kernels {

/// The weight types that have tuned kernels. Their rows are laid out as in a GGUF file.
enum class WeightType : uint8_t { f32, f16, bf16, q8_0, q4_0, q5_0, q4_k, q5_k, q6_k };

/// Calls `body.operator()<type>()`.
template <class Body>
void with_type(WeightType type, const Body& body) {
    switch (type) {
        case WeightType::f32: return body.template operator()<WeightType::f32>();
        case WeightType::f16: return body.template operator()<WeightType::f16>();
        case WeightType::bf16: return body.template operator()<WeightType::bf16>();
        case WeightType::q8_0: return body.template operator()<WeightType::q8_0>();
        case WeightType::q4_0: return body.template operator()<WeightType::q4_0>();
        case WeightType::q5_0: return body.template operator()<WeightType::q5_0>();
        case WeightType::q4_k: return body.template operator()<WeightType::q4_k>();
        case WeightType::q5_k: return body.template operator()<WeightType::q5_k>();
        case WeightType::q6_k: return body.template operator()<WeightType::q6_k>();
    }
}

/// A panel is this many rows of a matrix, interleaved so that each vector lane works on one row. It is
/// as large as the rows were, and the same for every instruction set.
inline constexpr size_t kPanelRows = 32;

/// How a type's block is stored: some 16-bit numbers and some 32-bit words. A panel's block has the
/// first 16-bit number of all its rows, then the second, then the first word of all rows, and so on.
struct BlockLayout {
    size_t columns;
    size_t halves;
    size_t words;
    bool halves_last = false;  ///< In the file's block.

    [[nodiscard]] constexpr size_t bytes() const { return halves * 2 + words * 4; }
};

constexpr BlockLayout block_layout(WeightType type) {
    switch (type) {
        case WeightType::f32: return {.columns = 1, .halves = 0, .words = 1};
        case WeightType::f16:
        case WeightType::bf16: return {.columns = 1, .halves = 1, .words = 0};
        case WeightType::q8_0: return {.columns = 32, .halves = 1, .words = 8};
        case WeightType::q4_0: return {.columns = 32, .halves = 1, .words = 4};
        case WeightType::q5_0: return {.columns = 32, .halves = 1, .words = 5};
        case WeightType::q4_k: return {.columns = 256, .halves = 2, .words = 35};
        case WeightType::q5_k: return {.columns = 256, .halves = 2, .words = 43};
        case WeightType::q6_k: return {.columns = 256, .halves = 1, .words = 52, .halves_last = true};
    }
    return {};
}

constexpr size_t row_bytes(WeightType type, size_t columns) {
    return columns / block_layout(type).columns * block_layout(type).bytes();
}

constexpr size_t panel_bytes(WeightType type, size_t columns) {
    return kPanelRows * row_bytes(type, columns);
}

/// Interleaves up to kPanelRows consecutive `rows` into `panel`. Rows that are missing become zeros.
void pack_panel(WeightType type, size_t columns, std::span<const std::byte> rows, std::span<std::byte> panel);

}  // namespace reprise::kernels
