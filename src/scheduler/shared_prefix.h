#pragma once

#include <cstddef>

#include "scheduler/request_state.h"

namespace reprise::scheduler {

/// A request that has computed, or will compute, the first `length` tokens of another.
struct SharedPrefix {
    RequestState* leader = nullptr;
    size_t length = 0;
};

/// The longest shared prefix that serves `request` better than its match in the cache. It has no leader if
/// there is none. `request` must be at the stage `matched` or `following`.
SharedPrefix find_shared_prefix(const RequestState& request, ActiveRequests active, bool needs_checkpoints);

/// Call it just before the lookup of `request`. It shows RAM the pages that running requests hold of its
/// prompt, so that no second copy is read from the disk. With checkpoints, RAM already has those that are of
/// use.
void lend_running_pages(const RequestState& request, ActiveRequests active, ModelContext& model_context);

/// The tokens to prefill until the running `request`, or one that follows it, gets its first token.
size_t prefill_until_answer(const RequestState& request, ActiveRequests active);

}  // namespace reprise::scheduler
