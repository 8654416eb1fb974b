#include "kernels/panel.h"

#include <algorithm>
#include <cassert>
#include <cstring>

namespace reprise::kernels {
namespace {

/// Q5_0 keeps the fifth bit of element i in bit i. The kernels want it in the byte that i has in its word.
uint32_t spread_fifth_bits(uint32_t bits) {
    uint32_t spread = 0;
    for (uint32_t step = 0; step < 8; ++step) {
        spread |= (((bits >> (4 * step)) & 0xFU) * 0x00204081U & 0x01010101U) << step;
    }
    return spread;
}

template <WeightType kType>
void pack(size_t columns, std::span<const std::byte> rows, std::byte* panel) {
    constexpr BlockLayout kLayout = block_layout(kType);
    constexpr size_t kHalvesAt = kLayout.halves_last ? kLayout.words * 4 : 0;
    constexpr size_t kWordsAt = kLayout.halves_last ? 0 : kLayout.halves * 2;
    const size_t stride = row_bytes(kType, columns);
    const size_t row_count = rows.size() / stride;
    for (size_t offset = 0; offset < stride; offset += kLayout.bytes()) {
        std::byte* halves = panel + offset * kPanelRows;
        std::byte* words = halves + kLayout.halves * 2 * kPanelRows;
        for (size_t row = 0; row < row_count; ++row) {
            const std::byte* block = rows.data() + row * stride + offset;
            for (size_t i = 0; i != kLayout.halves; ++i) {
                std::memcpy(halves + (i * kPanelRows + row) * 2, block + kHalvesAt + i * 2, 2);
            }
#pragma GCC unroll 8
            for (size_t i = 0; i != kLayout.words; ++i) {
                uint32_t word = 0;
                std::memcpy(&word, block + kWordsAt + i * 4, 4);
                if (kType == WeightType::q5_0 && i == 0) word = spread_fifth_bits(word);
                std::memcpy(words + (i * kPanelRows + row) * 4, &word, 4);
            }
        }
    }
}

}  // namespace

void pack_panel(WeightType type, size_t columns, std::span<const std::byte> rows,
                std::span<std::byte> panel) {
    assert(panel.size() == panel_bytes(type, columns) && rows.size() <= panel.size());
    if (rows.size() < panel.size()) std::ranges::fill(panel, std::byte{});
    with_type(type, [&]<WeightType kType>() { pack<kType>(columns, rows, panel.data()); });
}

}  // namespace reprise::kernels
