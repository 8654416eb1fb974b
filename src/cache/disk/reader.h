#pragma once

#include <cstddef>
#include <vector>

#include "cache/disk/folder.h"
#include "cache/disk/search.h"

namespace reprise::disk {

struct DiskResult : TierResult {
    std::vector<IndexRow> lost;        ///< Missing or damaged. Remove them, so that they are written again.
    std::vector<IndexRow> unreadable;  ///< Met an I/O error, and may be intact.
};

/// Looks `search` up under the key `root`, and reads the matching records into `memory` on up to `threads`
/// threads. A record that cannot be used shortens the result. Only the index can throw.
DiskResult read_prefix(const CacheFolder& folder, Index& index, const Key& root, const PrefixQuery& search,
                       kv::KvPool& memory, size_t threads);

/// The length of the longest prefix of `tokens` that can be restored. It checks that the files exist, but
/// reads none.
size_t resumable_prefix(const CacheFolder& folder, Index& index, const Key& root, TokenSpan tokens,
                        const kv::KvSpec& shape);

}  // namespace reprise::disk
