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
        // To wait for a leader that is far behind the match would cost more than it saves.
        if (other->is_running() && common + reached < 2 * request.matched_length()) continue;
        // Full pages that are already computed are shared even if that saves no prefill, to save memory.
        const bool is_worthwhile =
            common >= request.matched_length() + kMinSharedGain ||
            (reached >= common && common >= std::max(request.matched_length(), kv::kPageTokens) &&
             !needs_checkpoints);
        if (is_worthwhile && common > best.length) best = {.leader = other.get(), .length = common};
    }
    return best;
}

void lend_running_pages(const RequestState& request, ActiveRequests active, ModelContext& model_context) {
    if (model_context.needs_checkpoints() || !model_context.tiers.has_disk_cache()) return;
    const auto whole_pages = [&](const std::shared_ptr<RequestState>& other) -> size_t {
        if (!other->is_running()) return 0;
        return std::min(request.shareable_prefix(*other), other->sequence().length()) / kv::kPageTokens;
    };
    const auto& leader = *std::ranges::max_element(active, {}, whole_pages);
    const TokenSpan tokens = TokenSpan(request.params().prompt).first(whole_pages(leader) * kv::kPageTokens);
    if (model_context.tiers.ram().resumable(request.scope(), tokens) == tokens.size()) return;
    model_context.tiers.ram().insert({.scope = request.scope(),
                                      .tokens = {std::from_range, tokens},
                                      .pages = leader->sequence().share(tokens.size()).pages,
                                      .documents = document_spans(leader->params(), tokens.size())});
}

size_t prefill_until_answer(const RequestState& request, ActiveRequests active) {
    const size_t length = request.sequence().length();
    size_t end = request.params().prompt.size();
    for (const auto& other : active) {
        if (other->stage() == RequestState::Stage::following && other->shareable_prefix(request) > length)
            end = std::min(end, other->params().prompt.size());
    }
    return end - length;
}

}  // namespace reprise::scheduler
