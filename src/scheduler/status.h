#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/cache_scope.h"
#include "base/document_span.h"
#include "base/token.h"
#include "cache/miss_reason.h"
#include "model/vision/image.h"

namespace reprise::scheduler {

struct Slot {
    bool is_busy = false;
    CacheScope scope;  ///< Of the request that used it last.

    /// The tokens last prefilled or imported, and then generated. Null before first use and after an erase.
    std::shared_ptr<const Tokens> tokens;
    size_t prompt_length = 0;
    std::vector<model::ImageRef> images;  ///< The images, and below the documents, in those tokens.
    std::vector<DocumentSpan> documents;
    bool is_uncached = false;  ///< Whether its request had `use_cache` off.

    /// Whether the tokens are to be prefilled when the server is idle. With a prefix grid, that is how an
    /// answer gets into the cache.
    bool awaits_prefill = false;
};

/// How many of a prompt's leading tokens each tier could resume from.
struct CachedLength {
    size_t ram = 0;
    size_t disk = 0;
};

/// Counters since the start, followed by gauges.
struct SchedulerStats {
    uint64_t computed_tokens = 0;  ///< Prefill tokens.
    double prompt_seconds = 0;
    uint64_t generated_tokens = 0;
    double generate_seconds = 0;
    uint64_t proposals = 0;  ///< Proposals that were verified.
    uint64_t draft_tokens = 0;
    uint64_t accepted_tokens = 0;
    uint64_t batches = 0;
    uint64_t batch_requests = 0;  ///< The sum of the batches' request counts.
    size_t longest_sequence = 0;
    uint64_t preemptions = 0;
    uint64_t uploaded_bytes = 0;  ///< See engine::StateTransfers.
    uint64_t downloaded_bytes = 0;
    uint64_t image_encodes = 0;  ///< One for each tile.
    double image_seconds = 0;
    std::array<uint64_t, 4> reused_tokens{};               ///< By CacheTier.
    std::array<uint64_t, cache::kMissReasons> requests{};  ///< By MissReason.

    /// A histogram of the time to first token, in seconds from a request's arrival. Buckets are not
    /// cumulative, and the last one has no upper bound.
    static constexpr std::array kFirstTokenBounds{0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0};
    std::array<uint64_t, kFirstTokenBounds.size() + 1> first_token_counts{};
    double first_token_seconds = 0;

    size_t waiting = 0;
    std::map<std::string, size_t> waiting_by_tenant;
    size_t active = 0;
    size_t idle_prefills = 0;  ///< Waiting or running. See Slot::awaits_prefill.
    size_t context_used = 0;   ///< Tokens that the active requests hold or are about to, shared ones once.
    uint64_t page_bytes = 0;   ///< Of all pages in memory.
    uint64_t ram_bytes = 0;    ///< Of the RAM tier.
    uint64_t disk_bytes = 0;   ///< Of the disk tier, as of this process's last write.
};

}  // namespace reprise::scheduler
