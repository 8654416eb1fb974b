#pragma once

#include <cstddef>
#include <map>

namespace reprise::scheduler {

/// Measures what verifying a draft token costs, as a share of what generating a token costs. A draft token
/// pays if it is more likely than that to be accepted.
///
/// One request's decode waits for memory, so more tokens add little. A crowd's already keeps the processor
/// busy, and the price then nears 1.
class DraftPrice {
public:
    /// The price for one request that is assumed before any is measured, or where drafts must not depend on
    /// timing.
    static constexpr double kUsual = 0.12;

    /// Reports a step in which `requests` decoded, none prefilled, and `tokens` were computed in all.
    void record(size_t requests, size_t tokens, double seconds);

    /// The price in a step of `requests`.
    [[nodiscard]] double of(size_t requests) const;

private:
    struct Costs {
        double plain_seconds = 0;  ///< Of a step without draft tokens.

        // Sums over recent steps with draft tokens. They fade, so that a high price is tried again.
        double extra_tokens = 0;
        double extra_seconds = 0;
    };

    std::map<size_t, Costs> costs_;  ///< By the number of requests.
};

}  // namespace reprise::scheduler
