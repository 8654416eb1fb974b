#pragma once

#include <memory>

#include "kv/kv_pool.h"
#include "cache/remote/link.h"
#include "cache/disk/lower_tier.h"

namespace reprise::remote {

/// One model's state in a remote that other servers share. Writes go behind, in a bounded queue, and are
/// dropped during an outage. Destroying it gives up whatever is still queued.
std::unique_ptr<store::LowerTier> make_tier(std::shared_ptr<Link> link, pages::Memory& memory);

}  // namespace reprise::remote
