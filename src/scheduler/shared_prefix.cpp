#include "scheduler/shared_prefix.h"

#include <algorithm>

namespace reprise::scheduler {
namespace {

/// A request waits for another to prefill their common prefix only if that saves this many tokens.
constexpr size_t kMinSharedGain = 16;

}  // namespace

SharedPrefix find_shared_prefix(const RequestState& request, ActiveRequests active, bool needs_checkpoints) {
    SharedPrefix best;
    bool is_older = true;
    for (const auto& other : active) {
        is_older = is_older && other.get() != &request;
        // Of requests that are not running, only older ones are followed, so no two wait for each other.
        if (other->stage() == RequestState::Stage::ended || (!other->is_running() && !is_older)) continue;
        const size_t common = request.shareable_prefix(*other);
        const size_t reached = other->is_running() ? other->sequence().length() : 0;
        if (reached > common && needs_checkpoints) continue;
        // Full pages that are already computed are shared even if that saves no prefill, to save memory.
        const bool is_worthwhile =
            common >= request.matched_length() + kMinSharedGain ||
            (reached >= common && common >= std::max(request.matched_length(), kv::kPageTokens) &&
             !needs_checkpoints);
        if (is_worthwhile && common > best.length) best = {.leader = other.get(), .length = common};
    }
    return best;
}

}  // namespace reprise::scheduler
