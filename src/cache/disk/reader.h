#pragma once

#include <cstddef>
#include <vector>

#include "cache/disk/folder.h"
#include "cache/disk/search.h"

namespace reprise::disk {

struct DiskResult : TierResult {
    /// Damaged or gone. They should be removed, so that they are written again.
    std::vector<IndexRow> unreadable;
};

/// Looks `search` up under the key `root`, and reads what it finds into `memory`, on several threads.
/// A record that fails shortens the result; only the index can throw.
DiskResult read_prefix(const CacheFolder& folder, Index& index, const Key& root, const PrefixQuery& search,
                       kv::KvPool& memory);

/// The longest prefix of `tokens` that has the records to be resumed from. It reads none of them.
size_t resumable_prefix(const CacheFolder& folder, Index& index, const Key& root, TokenSpan tokens,
                        const kv::KvSpec& shape);

}  // namespace reprise::disk
