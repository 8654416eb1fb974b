#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "executor/workspace.h"

namespace reprise::executor {

inline MaskRange read_mask_range(std::span<const uint16_t> mask) {
    constexpr uint16_t kMinusInfinity = 0xFC00;
    const auto is_visible = [](uint16_t bias) { return bias != kMinusInfinity; };
    const auto first = std::ranges::find_if(mask, is_visible);
    if (first == mask.end()) return {};
    const auto last = std::next(std::ranges::find_last_if(mask, is_visible).begin());
    return {.begin = static_cast<size_t>(first - mask.begin()),
            .end = static_cast<size_t>(last - mask.begin()),
            .has_biases = std::any_of(first, last, [](uint16_t bias) { return bias != 0; })};
}

/// What each token of a FLASH_ATTN_EXT node may see, for one stack of its mask after the other. Without a
/// mask there is one stack. Layers share masks, so each is read once in a graph.
inline std::span<const MaskRange> read_mask_ranges(const Tensor& attention, Workspace& workspace) {
    const Tensor* mask = attention.src[3];
    const size_t tokens = extent(*attention.src[0], 1);
    const auto [known, is_new] = workspace.mask_ranges.try_emplace(
        mask != nullptr ? mask : &attention, tokens * (mask != nullptr ? extent(*mask, 3) : 1),
        MaskRange{.end = extent(*attention.src[1], 1)});
    std::vector<MaskRange>& ranges = known->second;
    if (is_new && mask != nullptr) {
        workspace.threads.run(ranges.size(), [&](size_t i, size_t /*thread*/) {
            ranges[i] = read_mask_range(half_row(*mask, {.i1 = i % tokens, .i3 = i / tokens}));
        });
    }
    return ranges;
}

}  // namespace reprise::executor
