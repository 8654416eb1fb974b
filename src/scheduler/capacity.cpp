#include "scheduler/capacity.h"

#include <algorithm>

namespace reprise::scheduler {
namespace {

/// A request is admitted with room for this many generated tokens, so that it is not preempted at once.
constexpr size_t kDecodeHeadroom = 64;

size_t tokens_in_same_pages(const Sequence& a, const Sequence& b) {
    const auto pages = a.table().full().first(std::min(a.length(), b.length()) / kv::kPageTokens);
    if (pages.empty() || !pages.front()) return 0;
    return kv::kPageTokens *
           static_cast<size_t>(std::ranges::mismatch(pages, b.table().full()).in1 - pages.begin());
}

}  // namespace

bool Capacity::holds(ActiveRequests active) const {
    const auto is_live = [](const auto& request) { return request->stage() != RequestState::Stage::ended; };
    const auto live = std::ranges::count_if(active, is_live);
    return tokens_used(active) <= model_context_.engine.traits().context &&
           (live == 0 || bytes_used(active) <= memory_.room() || (live == 1 && memory_.may_overdraw()));
}

bool Capacity::has_room_for(const RequestState& request, ActiveRequests active) const {
    const size_t headroom = std::min(kDecodeHeadroom, request.tokens_to_generate());
    const bool has_memory = bytes_used(active) + bytes_needed(request, active, headroom) <= memory_.room();
    if (active.empty()) return has_memory || (memory_.abandoned_bytes() == 0 && memory_.may_overdraw());
    return has_memory && tokens_used(active, tokens_needed(request, active) + headroom) <=
                             model_context_.engine.traits().context;
}

size_t Capacity::spare_tokens(ActiveRequests active) const {
    const size_t context = model_context_.engine.traits().context;
    return context - std::min(context, tokens_used(active));
}

size_t Capacity::tokens_used(ActiveRequests active, size_t newcomer) const {
    const engine::EngineTraits& traits = model_context_.engine.traits();
    size_t used = newcomer;
    size_t sequences = newcomer > 0 ? 1 : 0;
    size_t longest = std::max(newcomer, std::min(traits.min_stream, traits.context));
    for (const auto& request : active) {
        const size_t needed = tokens_needed(*request, active);
        used += needed;
        sequences += needed > 0 ? 1 : 0;
        longest = std::max(longest, needed);
    }
    return traits.min_stream > 0 ? sequences * longest : used;
}

uint64_t Capacity::bytes_used(ActiveRequests active) const {
    uint64_t used = model_context_.memory.batch_bytes();
    for (const auto& request : active) used += bytes_needed(*request, active, 0);
    return used;
}

uint64_t Capacity::bytes_needed(const RequestState& request, ActiveRequests active, size_t added) const {
    if (request.stage() == RequestState::Stage::ended) return 0;
    const Tokens& prompt = request.params().prompt;
    size_t shared = prompt.size() - tokens_needed(request, active);
    // A lookup may read from the disk a copy of all that it cannot resume from in RAM.
    if (shared > 0 && request.stage() <= RequestState::Stage::looking_up &&
        model_context_.needs_checkpoints() && model_context_.tiers.has_disk_cache())
        shared = std::min(shared, model_context_.tiers.ram().resumable(request.scope(), prompt));
    return model_context_.memory.sequence_bytes(prompt.size() + added, shared);
}

/// A request's tokens, less those that it shares with an older one. Until it runs, the sharing is an
/// estimate.
size_t Capacity::tokens_needed(const RequestState& request, ActiveRequests active) const {
    size_t shared = 0;
    for (const auto& older : active) {
        if (older.get() == &request || !model_context_.engine.traits().shares_pages) break;
        if (older->stage() == RequestState::Stage::ended) continue;
        if (request.is_running()) {
            if (older->is_running())
                shared = std::max(shared, tokens_in_same_pages(request.sequence(), older->sequence()));
        } else if (!request.was_preempted()) {
            shared = std::max(shared, request.shareable_prefix(*older) / kv::kPageTokens * kv::kPageTokens);
        }
    }
    return request.stage() == RequestState::Stage::ended ? 0 : request.params().prompt.size() - shared;
}

}  // namespace reprise::scheduler
