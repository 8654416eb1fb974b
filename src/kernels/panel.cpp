#include "kernels/panel.h"

#include <algorithm>
#include <cassert>
#include <cstring>

#include "kernels/rearrange.h"

namespace reprise::kernels {
namespace {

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
        packing::rearrange<kType>(reinterpret_cast<packing::Words*>(words));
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
