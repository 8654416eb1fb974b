#pragma once

#include <memory>

#include "cache/disk/lower_tier.h"
#include "cache/remote/remote_store.h"
#include "kv/kv_pool.h"

namespace reprise::remote {

/// One model's state in a remote that other servers share. Writes go behind, in a bounded queue, and are
/// dropped during an outage. Destroying it gives up whatever is still queued.
std::unique_ptr<disk::LowerTier> make_tier(std::shared_ptr<RemoteStore> link, kv::KvPool& memory);

}  // namespace reprise::remote
