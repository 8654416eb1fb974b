#pragma once

#include <cstddef>

#include "scheduler/capacity.h"

namespace reprise::scheduler {

/// A request that has computed, or will compute, the first `length` tokens of another.
struct SharedPrefix {
    RequestState* leader = nullptr;
    size_t length = 0;
};

/// The longest shared prefix that serves `request` better than its match in the cache. It has no leader if
/// there is none. `request` must be at the stage `matched` or `following`.
SharedPrefix find_shared_prefix(const RequestState& request, ActiveRequests active, bool needs_checkpoints);

}  // namespace reprise::scheduler
