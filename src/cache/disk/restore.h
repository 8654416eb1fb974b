#pragma once

#include <cstddef>
#include <vector>

#include "cache/disk/reader.h"
#include "cache/disk/shared_reads.h"

namespace reprise::disk {

struct DiskResult : TierResult {
    /// Missing or damaged, or suspected of it. Remove those that are, so that they are written again.
    std::vector<IndexRow> lost;
    std::vector<IndexRow> unreadable;  ///< Met an I/O error, and may be intact.
};

/// Reads located prefixes into memory. It does not use the index, and any thread may call.
class Restorer {
public:
    /// Each restore uses up to `threads` threads, counting the caller's.
    Restorer(const CacheFolder& folder, kv::KvPool& memory, size_t threads)
        : folder_(folder), memory_(memory), threads_(threads) {}

    /// A record that cannot be used shortens the result. Without the memory for it, there is no prefix.
    DiskResult restore(const PrefixQuery& search, const PrefixLocation& location);

private:
    class Operation;

    const CacheFolder& folder_;
    kv::KvPool& memory_;
    size_t threads_;
    SharedReads reads_;
};

}  // namespace reprise::disk
