#include "scheduler/scheduler.h"

#include <algorithm>
#include <new>
#include <ranges>
#include <utility>

#include "base/log.h"
#include "scheduler/guarded.h"
#include "scheduler/shared_prefix.h"
#include "scheduler/slot_prefill.h"

namespace reprise::scheduler {
namespace {

using Stage = RequestState::Stage;

constexpr size_t kInvalidationsKept = 64;

}  // namespace

Scheduler::Scheduler(engine::Engine& engine, disk::DiskCache* disk_cache, const SchedulerOptions& options,
                     Hooks hooks, const DraftModel& draft)
    : options_(options),
      hooks_(std::move(hooks)),
      model_context_(engine, disk_cache, draft, options, hooks_.now, hooks_.post),
      slots_(engine.traits().slots) {
    model_context_.image_encoder = hooks_.image_encoder;
    publish();
}

void Scheduler::enqueue(std::shared_ptr<RequestState> request) {
    if (!request->params().documents.empty()) {
        for (const Invalidation& invalidation : invalidations_) {
            if (invalidation.tenant == request->params().tenant) request->forget(invalidation);
        }
    }
    waiting_.push(std::move(request));
    expect_lookup();
}

bool Scheduler::is_invalidated(const DocumentSpan& span) const {
    return std::ranges::any_of(
        invalidations_, [&](const Invalidation& invalidation) { return invalidation.overtakes(span); });
}

void Scheduler::claim_document(const CacheScope& scope, const DocumentClaim& claim) {
    if (!is_invalidated(claim.span)) apply_claim(claim, {scope});
}

void Scheduler::apply_claim(const DocumentClaim& claim, const std::vector<CacheScope>& scopes) {
    for (const auto& request : waiting_.requests()) request->claim(claim);
    for (const auto& request : active_) request->claim(claim);
    for (Slot& slot : slots_) {
        if (!slot.tokens || slot.scope.tenant != claim.tenant) continue;
        if (const auto span = claim.part_of(*slot.tokens, slot.documents)) slot.documents.push_back(*span);
    }
    for (ModelContext* model_context : model_context_.with_draft()) model_context->tiers.claim(scopes, claim);
}

void Scheduler::forget(const Invalidation& invalidation) {
    // The process that deleted the document may have had no model, and so made no claims.
    if (!invalidation.twin) {
        for (const DocumentClaim& claim : model_context_.tiers.claims_from(invalidation))
            apply_claim(claim, {});
    }
    if (invalidations_.size() == kInvalidationsKept) invalidations_.pop_front();
    invalidations_.emplace_back(invalidation).successor = Tokens();
    for (const auto& request : waiting_.requests()) request->forget(invalidation);
    for (const auto& request : active_) request->forget(invalidation);
    for (Slot& slot : slots_) {
        if (std::ranges::any_of(slot.documents, [&](const auto& span) { return invalidation.covers(span); }))
            slot = {.is_busy = slot.is_busy};
    }
    for (ModelContext* model_context : model_context_.with_draft()) model_context->tiers.forget(invalidation);
    publish();
}

void Scheduler::clear(const std::string& tenant) {
    suspend_idle_prefill();
    for (Slot& slot : slots_) slot.awaits_prefill = slot.awaits_prefill && slot.scope.tenant != tenant;
    for (ModelContext* model_context : model_context_.with_draft()) model_context->tiers.clear_ram(tenant);
    publish();
}

void Scheduler::when_idle(size_t slot, std::move_only_function<void(std::vector<Slot>&)> action) {
    slot_actions_.emplace_back(slot, std::move(action));
}

bool Scheduler::step() {
    bool has_worked = true;
    try {
        has_worked = start_and_run();
    } catch (const std::bad_alloc&) {
        recover_from_bad_alloc();
    }
    const size_t active = active_.size();
    finish_step();
    return has_worked || active_.size() != active ||
           std::ranges::contains(active_, Stage::needs_lookup, &RequestState::stage);
}

bool Scheduler::start_and_run() {
    if (!waiting_.empty() || !slot_actions_.empty()) suspend_idle_prefill();
    admit();
    if (active_.empty() && waiting_.empty()) start_idle_prefill();
    preempt_to_fit();
    for (const auto& request : active_) guarded(*request, [&] { start(request); });
    preempt_to_fit();
    publish();
    const size_t budget = prefill_budget(std::ranges::any_of(active_, &RequestState::is_decoding));
    return await_lookups(budget) || run_batch(budget);
}

/// Its slot does not count as busy, since it gives way before anything else is admitted.
void Scheduler::start_idle_prefill() {
    const auto slot = std::ranges::find_if(slots_, &Slot::awaits_prefill);
    if (slot == slots_.end()) return;
    slot->awaits_prefill = false;
    try {
        active_.push_back(make_idle_prefill(model_context_, *slot));
        active_.back()->admit(static_cast<size_t>(slot - slots_.begin()));
    } catch (const std::exception& error) {
        log::warning("an answer was not cached: {}", error.what());
    }
}

void Scheduler::suspend_idle_prefill() {
    if (!runs_idle_prefill()) return;
    Slot& slot = slots_[active_.front()->slot()];
    slot.awaits_prefill = slot.tokens != nullptr;
    active_.front()->preempt();
    active_.clear();
}

bool Scheduler::runs_idle_prefill() const {
    return !active_.empty() && active_.front()->is_idle_prefill();
}

void Scheduler::admit() {
    std::erase_if(slot_actions_, [&](auto& entry) {
        if (slots_[entry.first].is_busy) return false;
        entry.second(slots_);
        return true;
    });
    while (std::optional<WaitingQueue::Admission> next = waiting_.pop(active_, slots_)) {
        for (const auto& displaced : next->displaced) {
            displaced->preempt();
            requeue(*displaced);
        }
        RequestState& request = *active_.emplace_back(std::move(next->request));
        const auto lowest_idle =
            static_cast<size_t>(std::ranges::find(slots_, false, &Slot::is_busy) - slots_.begin());
        const size_t slot = request.params().slot.value_or(lowest_idle);
        request.admit(slot);
        if (request.shows_in_slot()) slots_[slot] = request.slot_contents();
        slots_[slot].is_busy = true;
    }
}

/// Also evicts the idle state that the requests need the memory of.
void Scheduler::preempt_to_fit() {
    const bool is_short =
        active_.empty() ? !waiting_.empty() : capacity_.bytes_used(active_) > memory_.room();
    if (is_short) memory_.ask_to_overdraw();
    if (runs_idle_prefill() && !capacity_.holds(active_)) suspend_idle_prefill();
    while (!capacity_.holds(active_)) {
        RequestState& youngest = *std::ranges::find_last_if(active_, [](const auto& request) {
                                      return request->stage() != Stage::ended;
                                  }).front();
        youngest.preempt();
        requeue(youngest);
    }
    trim_ram();
}

/// Moves a request that was just preempted from its slot to the queue.
void Scheduler::requeue(const RequestState& request) {
    const auto entry = std::ranges::find(active_, &request, &std::shared_ptr<RequestState>::get);
    ++model_context_.stats.preemptions;
    slots_[request.slot()].is_busy = false;
    waiting_.push(std::move(*entry));
    active_.erase(entry);
}

/// The budget was wrong, so the requests start again with no idle state, and fewer at a time. One fails only
/// if it runs short twice on its own.
void Scheduler::recover_from_bad_alloc() {
    memory_.back_off(capacity_.bytes_used(active_));
    memory_.drop_idle_state(active_);
    log::warning("the system refused memory, so idle state was dropped: set a lower --memory-limit");
    const bool is_hopeless =
        active_.size() == 1 && std::exchange(ran_short_, active_[0]).lock() == active_[0];
    for (const auto& request : std::vector(active_.rbegin(), active_.rend())) {
        if (request->stage() == Stage::ended) continue;
        if (is_hopeless || request->is_idle_prefill()) {
            request->fail(out_of_memory());
        } else {
            request->restart();
            requeue(*request);
        }
    }
}

/// Moves a request one stage towards running. It starts from the longer of two prefixes: the cached one, and
/// one that another request has computed or will compute.
void Scheduler::start(const std::shared_ptr<RequestState>& request) {
    if (request->stage() == Stage::needs_lookup || request->stage() == Stage::matched) expect_lookup();
    if (request->stage() == Stage::needs_lookup) {
        lend_running_pages(*request, active_, model_context_);
        const uint64_t id = memory_.begin_lookup(request);
        request->look_up(
            [this, id, post = hooks_.post, weak = std::weak_ptr(request)](RequestState::Callback callback) {
                post([this, id, weak, callback = std::move(callback)]() mutable {
                    memory_.end_lookup(id);
                    if (const std::shared_ptr<RequestState> alive = weak.lock()) callback(*alive);
                });
            });
        if (request->stage() != Stage::looking_up) memory_.end_lookup(id);
    }
    if (request->is_running()) request->sequence().images().check();
    if (request->stage() != Stage::matched && request->stage() != Stage::following) return;

    const auto [leader, length] = find_shared_prefix(*request, active_, model_context_.needs_checkpoints());
    if (leader == nullptr) {
        request->start();
    } else if (leader->is_running() && leader->sequence().length() >= length) {
        request->start_from(*leader, length);
    } else {
        request->follow();
        if (leader->is_running() && model_context_.needs_checkpoints()) leader->sequence().break_at(length);
    }
}

void Scheduler::trim_ram() {
    memory_.trim(active_, capacity_.bytes_used(active_));
}

void Scheduler::finish_step() {
    std::vector<std::shared_ptr<RequestState>> ended;
    for (const auto& request : active_) {
        if (request->stage() != Stage::ended && request->is_cancelled())
            request->interrupt(Error(ErrorKind::unavailable, "cancelled"));
        if (request->stage() != Stage::ended) continue;
        if (request->shows_in_slot()) slots_[request->slot()] = request->slot_contents();
        slots_[request->slot()].is_busy = false;
        ended.push_back(request);
    }
    std::erase_if(active_, [](const auto& request) { return request->stage() == Stage::ended; });
    if (!ended.empty()) waiting_.note_cached_state();
    // The right to overdraw lasts until a request has ended. If it passed on as soon as the others had made
    // room, two models could preempt each other for ever.
    if (!ended.empty() || (active_.empty() && waiting_.empty())) memory_.end_overdraft();

    // With a shared tier, the next turn may go to another server, and this one may be gone by then.
    for (ModelContext* model_context : model_context_.with_draft()) {
        if (!ended.empty() && model_context->tiers.is_shared()) model_context->tiers.save_checkpoints();
    }
    trim_ram();
    publish();
    if (options_.logs_cache && !ended.empty()) {
        kv::KvPool& memory = model_context_.engine.kv_pool();
        log::info("[cache] pages={} window_pages={} bytes={}{}", memory.full().pages_held(),
                  memory.window().pages_held(), memory.bytes_held(), model_context_.tiers.ram().describe());
    }
    for (const auto& request : ended) request->send_last_event();
}

void Scheduler::publish() {
    SchedulerStats& stats = model_context_.stats;
    stats.waiting = waiting_.size();
    stats.waiting_by_tenant.clear();
    for (const auto& request : waiting_.requests()) ++stats.waiting_by_tenant[request->params().tenant];
    stats.active = runs_idle_prefill() ? 0 : active_.size();
    stats.idle_prefills =
        (runs_idle_prefill() ? 1 : 0) + std::ranges::count_if(slots_, &Slot::awaits_prefill);
    stats.uploaded_bytes = model_context_.engine.transfers().uploaded_bytes;
    stats.downloaded_bytes = model_context_.engine.transfers().downloaded_bytes;
    stats.context_used = capacity_.tokens_used(active_);
    stats.page_bytes = stats.ram_bytes = 0;
    for (ModelContext* model_context : model_context_.with_draft()) {
        stats.page_bytes += model_context->engine.kv_pool().bytes_held();
        stats.ram_bytes += model_context->tiers.ram().bytes();
    }
    hooks_.publish(stats, slots_);
}

void Scheduler::interrupt_all(const Error& error) {
    slot_actions_.clear();
    for (const auto& request : waiting_.requests()) {
        request->interrupt(error);
        request->send_last_event();
    }
    waiting_.clear();
    for (const auto& request : active_) {
        if (request->stage() != Stage::ended) request->interrupt(error);
    }
    finish_step();
}

}  // namespace reprise::scheduler
