#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "kv/snapshot.h"

namespace reprise::disk {

/// A lookup of a longer prefix than the caller already has.
struct PrefixQuery {
    CacheScope scope;
    Tokens tokens;
    size_t limit = 0;  ///< The longest prefix that the caller can use.
    kv::Prefix start;  ///< What the caller has.
    size_t held = 0;   ///< How many tokens the pages of `start` cover.

    // Hints for a remote tier, which cannot probe every position, and may be slower than prefill.
    std::vector<size_t> checkpoint_hints;  ///< Where checkpoints are likely.
    double seconds_per_token = 0;          ///< The cost of prefill. Zero if unknown.
};

struct TierResult {
    /// If present, longer than the query's `start`, whose pages it shares where it can.
    std::optional<kv::Prefix> prefix;
    kv::Priority priority = kv::Priority::interval;  ///< Of its checkpoint.
    bool is_remote = false;                          ///< Whether any of it came from the lower tier.

    size_t held = 0;      ///< Leading tokens whose pages are stored.
    size_t matched = 0;   ///< `held`, plus following tokens that were evicted recently.
    Tokens continuation;  ///< How a stored sequence continues after `matched`, if the query does too.

    bool met_damage = false;    ///< A record failed its checks.
    bool met_io_error = false;  ///< A record could not be read.
};

}  // namespace reprise::disk
