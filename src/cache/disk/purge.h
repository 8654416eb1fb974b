#pragma once

#include "base/document_span.h"
#include "cache/disk/folder.h"

namespace reprise::disk {

/// Applies an invalidation to the folder, under every model, in one transaction. A record that other
/// sequences share in part is truncated. Returns false if the index already knew the invalidation.
bool purge(const CacheFolder& folder, Index& index, const Invalidation& invalidation);

}  // namespace reprise::disk
