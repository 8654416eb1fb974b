#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include "cache/disk/search.h"

namespace reprise::disk {

/// A tier below the disk, such as a remote cache. Its calls match those of DiskCache, and likewise only queue
/// work. Keys derive from `root`, which identifies the model and the scope.
class LowerTier {
public:
    virtual ~LowerTier() = default;

    virtual void search(const Key& root, PrefixQuery search, std::function<void(TierResult)> done) = 0;
    virtual void save(const Key& root, const kv::Snapshot& snapshot, size_t first_unsaved) = 0;
    virtual void claim(const Key& root, const DocumentClaim& claim) = 0;
    virtual void erase(const Key& root, Tokens tokens, size_t kept) = 0;

    /// Drops the queued writes that `invalidation` covers.
    virtual void cancel(const Invalidation& invalidation) = 0;

    /// Returns when the writes that were queued before it are done, or at `deadline`.
    virtual void flush(std::chrono::steady_clock::time_point deadline) = 0;
};

}  // namespace reprise::disk
