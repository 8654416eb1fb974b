#include "scheduler/speculative/draft_price.h"

#include <algorithm>
#include <cmath>

namespace reprise::scheduler {

void DraftPrice::record(size_t requests, size_t tokens, double seconds) {
    constexpr double kKeptEachStep = 0.98;
    constexpr double kNewestStepWeight = 0.25;
    Costs& costs = costs_[requests];
    costs.extra_tokens *= kKeptEachStep;
    costs.extra_seconds *= kKeptEachStep;
    if (tokens == requests) {
        costs.plain_seconds =
            std::lerp(costs.plain_seconds, seconds, costs.plain_seconds > 0 ? kNewestStepWeight : 1);
    } else if (costs.plain_seconds > 0) {
        // A draft token never costs more than a generated one, so any time beyond that was a stall.
        const auto drafted = static_cast<double>(tokens - requests);
        const double most = drafted * costs.plain_seconds / static_cast<double>(requests);
        costs.extra_tokens += drafted;
        costs.extra_seconds += std::clamp(seconds - costs.plain_seconds, 0.0, most);
    }
}

double DraftPrice::of(size_t requests) const {
    constexpr double kAssumedTokens = 8;  // How many measured tokens the assumption counts for.
    constexpr double kLowest = 0.03;
    const auto count = static_cast<double>(requests);
    // Each further request adds a token's arithmetic to the step that they share.
    const double assumed = kUsual * count / (1 + kUsual * (count - 1));
    const auto found = costs_.find(requests);
    if (found == costs_.end() || found->second.plain_seconds <= 0) return assumed;
    const Costs& costs = found->second;
    const double measured = costs.extra_seconds / (costs.plain_seconds / count);
    return std::clamp((measured + kAssumedTokens * assumed) / (costs.extra_tokens + kAssumedTokens), kLowest,
                      1.0);
}

}  // namespace reprise::scheduler
