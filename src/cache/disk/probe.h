#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "cache/disk/folder.h"
#include "cache/paged_prompt.h"
#include "kv/kv_pool.h"

namespace reprise::disk {

/// For each of a tenant's prompts, the length of the longest prefix that can be restored.
///
/// Unlike resumable_prefix(), it does not walk a prompt's records. Eviction starts at the leaves, so a page
/// that is stored vouches for those before it, and a binary search finds the last. It therefore misses the
/// loss of an earlier record's file, until a request or verify() has noticed that.
std::vector<size_t> probe_prefixes(const CacheFolder& folder, Index& index, const TenantTag& tenant,
                                   std::span<const cache::PagedPrompt> prompts, const kv::KvSpec& shape);

}  // namespace reprise::disk
