#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/cache_scope.h"
#include "base/document_span.h"
#include "base/token.h"
#include "kv/kv_pool.h"

namespace reprise::kv {

/// Why a checkpoint is kept. When there are too many, the lowest go first. The numbers are stored.
enum class Priority : uint8_t {
    interval = 0,
    boundary = 1,  ///< A message's start, or what was newest before the conversation went on.
    reused = 2,  ///< One of the above that a later request resumed from, or the end of a prompt's last image.
    newest = 3,  ///< Around the end of a conversation's last request.
    pin = 4,     ///< Where a request left a known prompt.
    document = 5,
};

struct PrioritizedCheckpoint {
    CheckpointRef checkpoint;
    Priority priority = Priority::interval;
};

/// The state of a run of tokens from the start of a sequence, as it is handed to a tier of the cache.
struct Snapshot {
    CacheScope scope;
    Tokens tokens;
    std::vector<Page> pages;  ///< Of the full layers, one for every kPageTokens begun.
    std::vector<PrioritizedCheckpoint> checkpoints;
    std::vector<DocumentSpan> documents;  ///< Those that begin among its tokens.
};

}  // namespace reprise::kv
