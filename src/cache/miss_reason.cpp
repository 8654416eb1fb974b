#include "cache/miss_reason.h"

#include <algorithm>
#include <array>
#include <utility>

namespace reprise::cache {

std::string_view name(MissReason reason) {
    constexpr std::array kNames{"hit",     "never_seen", "diverged", "no_checkpoint",
                                "evicted", "damaged",    "cache_off"};
    return kNames.at(std::to_underlying(reason));
}

MissReason explain(const LookupResult& findings) {
    // Unrelated prompts still share a start token, or the head of a template.
    constexpr size_t kChanceMatch = 8;
    if (findings.met_damage) return MissReason::damaged;
    if (findings.matched == 0 ||
        (findings.matched < kChanceMatch && 2 * findings.matched < findings.length)) {
        return MissReason::never_seen;
    }
    // The last token is computed in any case.
    const size_t matched = std::min(findings.matched, findings.length - 1);
    const size_t held = std::min(findings.held, matched);
    const auto counts = [&](size_t loss) { return loss >= std::clamp<size_t>(findings.cached, 1, 128); };
    if (counts(matched - findings.cached)) {
        return matched - held > held - findings.cached ? MissReason::evicted : MissReason::no_checkpoint;
    }
    return findings.forks && counts(findings.length - findings.matched) ? MissReason::diverged
                                                                        : MissReason::hit;
}

}  // namespace reprise::cache
