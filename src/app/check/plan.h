#pragma once

#include <cstddef>
#include <cstdint>

#include "kv/kv_pool.h"
#include "scheduler/engine_client.h"

namespace reprise::check {

/// The shortest context in which the trials can run.
inline constexpr size_t kMinContext = 32;

/// Tokens a second, roughly.
struct Pace {
    double prefill = 0;
    double decode = 0;
};

/// The lengths of the trials' requests, in tokens. Where the context allows it, the answer to the prompt
/// crosses the end of a chunk, and the fork completes the chunk in which it leaves the prompt. A chunk is a
/// step of the prefix grid, or at least a page.
struct Plan {
    size_t prompt = 0;
    size_t cut = 0;       ///< Where the fork leaves the prompt: in the middle of a chunk.
    size_t fork = 0;      ///< With the tokens before the cut.
    size_t question = 0;  ///< What a follow-up adds.
    size_t answer = 0;

    size_t crowd = 0;         ///< The requests that run at once.
    size_t crowd_prompt = 0;  ///< The first one's. Each of the others has one token more than the last.

    uint64_t state_bytes = 0;  ///< At most what all of them leave in the cache.
};

/// Sizes the requests so that all trials take about a minute, and their state fits each tier that is on. On a
/// slow machine or in a small tier they are still two chunks long. The context must be kMinContext or more.
Plan make_plan(const scheduler::EngineProperties& engine, const kv::KvSpec& state, const Pace& pace);

}  // namespace reprise::check
