// The part of EngineLoop that exports, imports and erases slots.

#include <algorithm>
#include <future>
#include <utility>

#include "cache/disk/disk_cache.h"
#include "scheduler/engine_loop.h"
#include "scheduler/slot_prefill.h"

namespace reprise::scheduler {
namespace {

TokenSpan tokens_of(const Slot& slot, const std::string& tenant) {
    return slot.tokens && slot.scope.tenant == tenant ? TokenSpan(*slot.tokens) : TokenSpan();
}

void truncate(kv::Snapshot& snapshot, size_t length) {
    snapshot.tokens.resize(length);
    snapshot.pages.resize(divide_up(length, kv::kPageTokens));
    std::erase_if(snapshot.checkpoints, [&](const auto& kept) { return kept.checkpoint->position > length; });
    std::erase_if(snapshot.documents, [&](const DocumentSpan& span) { return span.begin >= length; });
}

}  // namespace

SlotStateSpec EngineLoop::slot_state_spec() {
    std::call_once(has_weights_key_, [&] { weights_key_ = options_.weights(); });
    return {.weights = weights_key_,
            .settings = engine_.traits().settings,
            .build = engine_.traits().build,
            .pool = &engine_.kv_pool(),
            .projector = options_.projector};
}

SlotState EngineLoop::export_slot(const std::string& tenant, size_t slot) {
    Slot contents;
    with_idle_slot(slot, [&](std::vector<Slot>& slots) { contents = slots[slot]; });
    const TokenSpan tokens = tokens_of(contents, tenant);
    if (tokens.empty()) return {};
    return {.snapshot = capture_state(contents),
            .prompt_length = contents.prompt_length,
            .images = ImageSpans(tokens, contents.images).images(),
            .is_uncached = contents.is_uncached};
}

void EngineLoop::import_slot(size_t slot, SlotState state) {
    check_slot(properties_, slot);
    kv::Snapshot& snapshot = state.snapshot;
    check_tokens(snapshot.tokens, state.images);
    const Slot contents{
        .scope = snapshot.scope,
        .tokens = snapshot.tokens.empty() ? nullptr : std::make_shared<const Tokens>(snapshot.tokens),
        .prompt_length = state.prompt_length,
        .images = std::move(state.images),
        .documents = snapshot.documents,
        .is_uncached = state.is_uncached};
    if (!state.has_kv && !snapshot.tokens.empty()) snapshot = capture_state(contents);
    if (properties_.prefix_grid > 0) {
        const ImageSpans images(snapshot.tokens, contents.images);
        truncate(snapshot, PrefixGrid(properties_.prefix_grid, images).round_down(snapshot.tokens.size()));
    }

    with_idle_slot(slot, [&](std::vector<Slot>& slots) {
        // A document may have been deleted during the wait. The result must be as if that had come second.
        if (std::ranges::any_of(contents.documents,
                                [&](const DocumentSpan& span) { return scheduler_.is_invalidated(span); })) {
            slots[slot] = {};
            return;
        }
        slots[slot] = contents;
        ModelContext& model_context = scheduler_.model_context();
        if (snapshot.tokens.empty() || !model_context.has_cache()) return;
        model_context.tiers.save(snapshot, 0);
        model_context.tiers.insert(snapshot, {}, true);
    });
    // The state may exceed the budgets of RAM and of the write queue, so it is held until the disk has it.
    if (disk_cache_ != nullptr) disk_cache_->flush();
}

size_t EngineLoop::erase_slot(const std::string& tenant, size_t slot) {
    Tokens tokens;
    with_idle_slot(slot, [&](std::vector<Slot>& slots) {
        tokens.assign_range(tokens_of(slots[slot], tenant));
        if (tokens.empty()) return;
        const CacheScope scope = std::exchange(slots[slot], {}).scope;
        size_t kept = 0;
        for (const Slot& other : slots) {
            if (other.scope == scope) kept = std::max(kept, common_prefix(tokens, tokens_of(other, tenant)));
        }
        ModelContext& model_context = scheduler_.model_context();
        model_context.tiers.erase(scope, tokens, kept);
        if (model_context.draft)
            model_context.draft->tiers.erase(model_context.draft_scope(scope), tokens, kept);
    });
    flush_disk_caches();
    return tokens.size();
}

void EngineLoop::with_idle_slot(size_t slot, const std::function<void(std::vector<Slot>&)>& action) {
    check_slot(properties_, slot);
    std::packaged_task<void(std::vector<Slot>&)> work([&](std::vector<Slot>& slots) {
        action(slots);
        const std::scoped_lock lock(status_mutex_);
        slots_ = slots;
    });
    std::future<void> done = work.get_future();
    tasks_->post(
        [this, slot, work = std::move(work)]() mutable { scheduler_.when_idle(slot, std::move(work)); });
    try {
        done.get();
    } catch (const std::future_error&) {
        throw shutting_down();
    }
}

kv::Snapshot EngineLoop::capture_state(const Slot& slot) {
    kv::Snapshot state;
    RequestHandle handle = enqueue(prefill_request(slot, adapters()),
                                   RequestState::InternalRequest{.prompt_length = slot.prompt_length,
                                                                 .deliver = [&](kv::Snapshot captured) {
                                                                     state = std::move(captured);
                                                                 }});
    // An internal request sends only its last event.
    std::optional<Event> last;
    while (!last) last = handle.next(std::chrono::hours(1));
    if (const auto* error = std::get_if<Error>(&*last)) throw Error(*error);
    return state;
}

}  // namespace reprise::scheduler
