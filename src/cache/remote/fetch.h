#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "cache/remote/link.h"
#include "cache/remote/bandwidth_estimator.h"
#include "cache/disk/search.h"

namespace reprise::remote {

struct Fetched : store::Found {
    /// Objects that were damaged, or listed but gone. They should be removed, so that they are written again.
    std::vector<std::string> unreadable;
};

/// Looks `search` up under the key `root`, and fetches what it finds into `memory`, unless `speeds` show that
/// computing it is quicker. Whatever fails or takes longer than computing would only shortens the result.
Fetched fetch_prefix(Link& link, Speeds& speeds, const Key& root, const store::Search& search,
                     pages::Memory& memory, const std::stop_token& stop);

}  // namespace reprise::remote
