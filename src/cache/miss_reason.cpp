#include "cache/miss_reason.h"

#include <algorithm>
#include <array>
#include <utility>

namespace reprise::cache {

std::string_view name(MissReason reason) {
    constexpr std::array kNames{"hit",     "never_seen", "diverged", "tool_order", "no_checkpoint",
                                "evicted", "damaged",    "io_error", "below_grid", "cache_off"};
    return kNames.at(std::to_underlying(reason));
}

MissReason explain(const LookupResult& lookup) {
    // Unrelated prompts still share a start token, or the head of a template.
    constexpr size_t kChanceMatch = 8;
    if (lookup.met_damage) return MissReason::damaged;
    if (lookup.met_io_error) return MissReason::io_error;
    if (lookup.is_below_grid) return MissReason::below_grid;
    if (lookup.matched == 0 || (lookup.matched < kChanceMatch && 2 * lookup.matched < lookup.length)) {
        return lookup.forks && lookup.reorders_tools ? MissReason::tool_order : MissReason::never_seen;
    }
    if (lookup.on_grid == 0) return MissReason::below_grid;
    // The last token is computed in any case.
    const size_t matched = std::min({lookup.matched, lookup.length - 1, lookup.on_grid});
    const size_t held = std::min(lookup.held, matched);
    const auto is_significant = [&](size_t loss) {
        return loss >= std::clamp<size_t>(lookup.cached, 1, 128);
    };
    const bool diverges = lookup.forks && is_significant(lookup.length - lookup.matched);
    if (diverges && lookup.reorders_tools) return MissReason::tool_order;
    if (is_significant(matched - lookup.cached)) {
        return matched - held > held - lookup.cached ? MissReason::evicted : MissReason::no_checkpoint;
    }
    return diverges ? MissReason::diverged : MissReason::hit;
}

}  // namespace reprise::cache
