#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/document_span.h"
#include "base/cache_scope.h"
#include "base/token.h"
#include "kv/kv_pool.h"

namespace reprise::pages {

/// Why a checkpoint is kept. When there are too many, the lowest go first. The numbers are stored.
enum class Rank : uint8_t {
    interval = 0,
    boundary = 1,  ///< A message's start, or what was newest before the conversation went on.
    reused = 2,  ///< One of the above that a later request resumed from, or the end of a prompt's last image.
    newest = 3,  ///< Around the end of a conversation's last request.
    pin = 4,     ///< Where a request left a known prompt.
    document = 5,
};

struct RankedCheckpoint {
    CheckpointRef checkpoint;
    Rank rank = Rank::interval;
};

/// The state of a run of tokens from the start of a sequence, as it is handed to a tier of the cache.
struct Snapshot {
    Scope scope;
    Tokens tokens;
    std::vector<Page> pages;  ///< Of the full layers, one for every kPageTokens begun.
    std::vector<RankedCheckpoint> checkpoints;
    std::vector<DocumentSpan> documents;  ///< Those that begin among its tokens.
};

}  // namespace reprise::pages
