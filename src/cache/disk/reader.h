#pragma once

#include <cstddef>
#include <vector>

#include "cache/disk/folder.h"
#include "cache/disk/search.h"
#include "cache/disk/walk.h"

namespace reprise::disk {

/// What the index says about a query.
struct PrefixLocation {
    TierResult found;   ///< Without a prefix.
    size_t length = 0;  ///< Of the longest prefix that can be restored. Zero if the caller has it already.

    std::vector<RecordMatch> matches;
    std::vector<IndexRow> checkpoints;  ///< The usable ones, in order.
    std::vector<Key> page_keys;         ///< For each page of the prefix, the hash of the tokens to its end.
};

/// Looks `search` up under the key `root`. It reads no record.
PrefixLocation locate_prefix(Index& index, const Key& root, const PrefixQuery& search,
                             const kv::KvSpec& shape);

/// The length of the longest prefix of `tokens` that can be restored. It checks that the files exist, but
/// reads none.
size_t resumable_prefix(const CacheFolder& folder, Index& index, const Key& root, TokenSpan tokens,
                        const kv::KvSpec& shape);

}  // namespace reprise::disk
