#pragma once

#include "base/document_span.h"
#include "cache/disk/folder.h"

namespace reprise::disk {

/// Carries out an invalidation in the folder, under every model, in one transaction. A record that other
/// sequences share in part is cut short. Returns whether the invalidation was news to the index.
bool purge(const CacheFolder& folder, Index& index, const Invalidation& invalidation);

}  // namespace reprise::disk
