#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/cache_scope.h"
#include "base/document_span.h"
#include "base/token.h"
#include "kv/kv_pool.h"

namespace reprise::kv {

/// Why a checkpoint is kept. The lowest priorities are evicted first. The values are stored on disk.
enum class Priority : uint8_t {
    interval = 0,
    boundary = 1,  ///< A message's start, or a `newest` one after the conversation has continued.
    reused = 2,    ///< An interval or boundary one that a request resumed from, or one after a last image.
    newest = 3,    ///< Around the end of a conversation's last request.
    pin = 4,       ///< Where a request diverged from a cached prompt.
    document = 5,
};

struct PrioritizedCheckpoint {
    CheckpointRef checkpoint;
    Priority priority = Priority::interval;
};

/// The state of a prefix, as it is passed to a tier of the cache.
struct Snapshot {
    CacheScope scope;
    Tokens tokens;
    std::vector<Page> pages;  ///< Of the full-attention layers: ceil(tokens / kPageTokens).
    std::vector<PrioritizedCheckpoint> checkpoints;
    std::vector<DocumentSpan> documents;  ///< The documents that begin within these tokens.
};

}  // namespace reprise::kv
