#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace reprise::kernels {

/// The weight types that have tuned kernels. Their rows are laid out as in a GGUF file.
enum class WeightType : uint8_t {
    f32,
    f16,
    bf16,
    q8_0,
    q4_0,
    q5_0,
    q2_k,
    q3_k,
    q4_k,
    q5_k,
    q6_k,
    iq4_nl,
    iq4_xs,
    mxfp4,
    q4_1,
    q5_1,
    nvfp4,
    q1_0,
    q2_0,
    tq1_0,
    tq2_0,
    iq1_s,
    iq1_m,
    iq2_xxs,
    iq2_xs,
    iq2_s,
    iq3_xxs,
    iq3_s,
};

/// In that order, as ggml spells them.
inline constexpr auto kWeightTypeNames = std::to_array<std::string_view>(
    {"f32",   "f16",    "bf16",   "q8_0",    "q4_0",   "q5_0",  "q2_K",    "q3_K", "q4_K", "q5_K",
     "q6_K",  "iq4_nl", "iq4_xs", "mxfp4",   "q4_1",   "q5_1",  "nvfp4",   "q1_0", "q2_0", "tq1_0",
     "tq2_0", "iq1_s",  "iq1_m",  "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"});

/// Null for a type with no tuned kernel.
std::optional<WeightType> weight_type_named(std::string_view name);

/// Calls `body.operator()<type>()`.
template <size_t kFrom = 0, class Body>
void with_type(WeightType type, const Body& body) {
    if constexpr (kFrom + 1 < kWeightTypeNames.size()) {
        if (type != static_cast<WeightType>(kFrom)) return with_type<kFrom + 1>(type, body);
    }
    body.template operator()<static_cast<WeightType>(kFrom)>();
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
    size_t half_bytes = 2;     ///< The FP4 types have single bytes in place of 16-bit numbers.

    [[nodiscard]] constexpr size_t bytes() const { return halves * half_bytes + words * 4; }
};

constexpr BlockLayout block_layout(WeightType type) {
    switch (type) {
        case WeightType::f32: return {.columns = 1, .halves = 0, .words = 1};
        case WeightType::f16:
        case WeightType::bf16: return {.columns = 1, .halves = 1, .words = 0};
        case WeightType::q8_0: return {.columns = 32, .halves = 1, .words = 8};
        case WeightType::iq4_nl:
        case WeightType::q4_0: return {.columns = 32, .halves = 1, .words = 4};
        case WeightType::q5_0: return {.columns = 32, .halves = 1, .words = 5};
        case WeightType::mxfp4: return {.columns = 32, .halves = 1, .words = 4, .half_bytes = 1};
        case WeightType::iq4_xs: return {.columns = 256, .halves = 2, .words = 33};
        case WeightType::q2_k: return {.columns = 256, .halves = 2, .words = 20, .halves_last = true};
        case WeightType::q3_k: return {.columns = 256, .halves = 1, .words = 27, .halves_last = true};
        case WeightType::q4_k: return {.columns = 256, .halves = 2, .words = 35};
        case WeightType::q5_k: return {.columns = 256, .halves = 2, .words = 43};
        case WeightType::q6_k: return {.columns = 256, .halves = 1, .words = 52, .halves_last = true};
        case WeightType::q4_1: return {.columns = 32, .halves = 2, .words = 4};
        case WeightType::q5_1: return {.columns = 32, .halves = 2, .words = 5};
        case WeightType::nvfp4: return {.columns = 64, .halves = 4, .words = 8, .half_bytes = 1};
        case WeightType::q1_0: return {.columns = 128, .halves = 1, .words = 4};
        case WeightType::q2_0: return {.columns = 64, .halves = 1, .words = 4};
        case WeightType::tq1_0: return {.columns = 256, .halves = 1, .words = 13, .halves_last = true};
        case WeightType::tq2_0: return {.columns = 256, .halves = 1, .words = 16, .halves_last = true};
        case WeightType::iq1_s: return {.columns = 256, .halves = 1, .words = 12};
        case WeightType::iq1_m: return {.columns = 256, .halves = 0, .words = 14};
        case WeightType::iq2_xxs: return {.columns = 256, .halves = 1, .words = 16};
        case WeightType::iq2_xs: return {.columns = 256, .halves = 1, .words = 18};
        case WeightType::iq2_s: return {.columns = 256, .halves = 1, .words = 20};
        case WeightType::iq3_xxs: return {.columns = 256, .halves = 1, .words = 24};
        case WeightType::iq3_s: return {.columns = 256, .halves = 1, .words = 27};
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
