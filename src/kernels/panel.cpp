#include "kernels/panel.h"

#include <algorithm>
#include <cassert>
#include <cstring>

namespace reprise::kernels {
namespace {

/// One word of each of a panel's rows. The compiler's own vectors suffice for these few operations.
using Words = uint32_t __attribute__((vector_size(4 * kPanelRows), aligned(4), may_alias));

constexpr uint32_t kEachByte = 0x01010101U;

/// Adds `width` bits of each byte of `source`, from bit `from`, to `target` at bit `to`.
void put_bits(const Words& source, size_t from, size_t width, Words& target, size_t to) {
    target |= ((source >> from) & (((1U << width) - 1) * kEachByte)) << to;
}

/// The scales, then three words for each 32 columns. A word has two steps of 3 bits in each byte, and the
/// last two steps lie in the bits that are left.
void rearrange_q3_k(const Words* file, Words* panel) {
    for (size_t i = 0; i < 3; ++i) panel[i] = file[24 + i];
    for (size_t block = 0; block < 8; ++block) {
        Words* to = panel + 3 + block * 3;
#pragma GCC unroll 8
        for (size_t step = 0; step < 8; ++step) {
            const bool is_whole = step < 6;
            put_bits(file[8 + block / 4 * 8 + step], block % 4 * 2, 2, to[is_whole ? step / 2 : step - 6],
                     is_whole ? step % 2 * 3 : 6);
            put_bits(file[step], block, 1, to[is_whole ? step / 2 : 2], is_whole ? step % 2 * 3 + 2 : step);
        }
    }
}

/// The scales, then three words for each 16 columns. A word has one step of 6 bits in each byte, and the
/// fourth step lies in the bits that are left.
void rearrange_q6_k(const Words* file, Words* panel) {
    for (size_t i = 0; i < 4; ++i) panel[i] = file[48 + i];
    for (size_t part = 0; part < 16; ++part) {
        const size_t block = part / 2;
        const Words* low = file + block / 4 * 16 + block % 2 * 8 + part % 2 * 4;
        const Words* high = file + 32 + block / 4 * 8 + part % 2 * 4;
        const size_t low_at = block % 4 / 2 * 4;
        const size_t high_at = block % 4 * 2;
        Words* to = panel + 4 + part * 3;
        for (size_t step = 0; step < 3; ++step) {
            put_bits(low[step], low_at, 4, to[step], 0);
            put_bits(high[step], high_at, 2, to[step], 4);
            put_bits(step < 2 ? low[3] : high[3], step < 2 ? low_at + 2 * step : high_at, 2, to[step], 6);
        }
    }
}

/// Moves the bits of a block so that they are cheap to read, and come in the order of their use.
template <WeightType kType>
void rearrange(Words* words) {
    constexpr size_t kWords = block_layout(kType).words;
    if constexpr (kType == WeightType::q8_0) {
        for (size_t i = 0; i < kWords; ++i) words[i] ^= 0x80 * kEachByte;  // Unsigned, with an offset.
    } else if constexpr (kType == WeightType::q5_0) {
        // The file has the fifth bit of element i in bit i. It goes to the byte that i has in its word.
        const Words bits = words[0];
        words[0] = Words{};
        for (size_t step = 0; step < 8; ++step)
            words[0] |= (((bits >> (4 * step)) & 0xFU) * 0x00204081U & kEachByte) << step;
    } else if constexpr (kType == WeightType::q3_k || kType == WeightType::q6_k) {
        Words moved[kWords] = {};
        (kType == WeightType::q3_k ? rearrange_q3_k : rearrange_q6_k)(words, moved);
        std::memcpy(words, moved, sizeof moved);
    }
}

template <WeightType kType>
void pack(size_t columns, std::span<const std::byte> rows, std::byte* panel) {
    constexpr BlockLayout kLayout = block_layout(kType);
    constexpr size_t kHalf = kLayout.half_bytes;
    constexpr size_t kHalvesAt = kLayout.halves_last ? kLayout.words * 4 : 0;
    constexpr size_t kWordsAt = kLayout.halves_last ? 0 : kLayout.halves * kHalf;
    const size_t stride = row_bytes(kType, columns);
    const size_t row_count = rows.size() / stride;
    for (size_t offset = 0; offset < stride; offset += kLayout.bytes()) {
        std::byte* halves = panel + offset * kPanelRows;
        std::byte* words = halves + kLayout.halves * kHalf * kPanelRows;
        for (size_t row = 0; row < row_count; ++row) {
            const std::byte* block = rows.data() + row * stride + offset;
            for (size_t i = 0; i != kLayout.halves; ++i) {
                std::memcpy(halves + (i * kPanelRows + row) * kHalf, block + kHalvesAt + i * kHalf, kHalf);
            }
#pragma GCC unroll 8
            for (size_t i = 0; i != kLayout.words; ++i) {
                std::memcpy(words + (i * kPanelRows + row) * 4, block + kWordsAt + i * 4, 4);
            }
        }
        rearrange<kType>(reinterpret_cast<Words*>(words));
    }
}

}  // namespace

std::optional<WeightType> weight_type_named(std::string_view name) {
    const auto* found = std::ranges::find(kWeightTypeNames, name);
    if (found == kWeightTypeNames.end()) return std::nullopt;
    return static_cast<WeightType>(found - kWeightTypeNames.begin());
}

void pack_panel(WeightType type, size_t columns, std::span<const std::byte> rows,
                std::span<std::byte> panel) {
    assert(panel.size() == panel_bytes(type, columns) && rows.size() <= panel.size());
    if (rows.size() < panel.size()) std::ranges::fill(panel, std::byte{});
    with_type(type, [&]<WeightType kType>() { pack<kType>(columns, rows, panel.data()); });
}

}  // namespace reprise::kernels
