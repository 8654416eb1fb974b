#pragma once

#include <memory>

#include "cache/disk/lower_tier.h"
#include "cache/remote/remote_store.h"
#include "kv/kv_pool.h"

namespace reprise::remote {

/// The cache tier for one model's KV state in a remote that other servers share. Uploads run in the
/// background from a bounded queue, and are dropped during an outage. Destroying the tier drops whatever is
/// still queued.
std::unique_ptr<disk::LowerTier> make_tier(std::shared_ptr<RemoteStore> store, kv::KvPool& memory);

}  // namespace reprise::remote
