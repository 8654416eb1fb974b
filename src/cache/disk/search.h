#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "kv/snapshot.h"

namespace reprise::disk {

/// A search for a longer prefix than the caller has.
struct PrefixQuery {
    CacheScope scope;
    Tokens tokens;
    size_t limit = 0;  ///< The longest prefix that is of use.
    kv::Prefix start;  ///< What the caller has.
    size_t held = 0;   ///< How far the pages of `start` reach.

    // For a tier that cannot look everywhere, or that may be slower than the model.
    std::vector<size_t> landmarks;  ///< Where checkpoints are likely.
    double seconds_per_token = 0;   ///< Of computing instead. Zero if it is not known.
};

struct TierResult {
    /// Longer than the search's start, whose pages it shares where it can.
    std::optional<kv::Prefix> prefix;
    kv::Priority priority = kv::Priority::interval;  ///< Of its checkpoint.
    bool is_remote = false;                          ///< Whether some of it came from below the disk.

    size_t held = 0;     ///< Leading tokens whose pages are stored.
    size_t matched = 0;  ///< Those, and any after them that were evicted lately.
    Tokens onward;       ///< How a stored sequence goes on from there, if it and the search's do.

    bool met_damage = false;
};

}  // namespace reprise::disk
