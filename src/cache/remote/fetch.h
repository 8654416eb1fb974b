#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "cache/disk/search.h"
#include "cache/remote/bandwidth_estimator.h"
#include "cache/remote/link.h"

namespace reprise::remote {

struct Fetched : disk::TierResult {
    /// Objects that were damaged, or listed but gone. They should be removed, so that they are written again.
    std::vector<std::string> unreadable;
};

/// Looks `search` up under the key `root`, and fetches what it finds into `memory`, unless `speeds` show that
/// computing it is quicker. Whatever fails or takes longer than computing would only shortens the result.
Fetched fetch_prefix(RemoteStore& link, Bandwidths& speeds, const Key& root, const disk::PrefixQuery& search,
                     kv::KvPool& memory, const std::stop_token& stop);

}  // namespace reprise::remote
