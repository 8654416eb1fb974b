#include "scheduler/scheduler.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/log.h"
#include "scheduler/shared_prefix.h"
#include "scheduler/slot_prefill.h"

namespace reprise::scheduler {
namespace {

using Stage = RequestState::Stage;

/// Smaller batches spend too much of their time loading the weights.
constexpr size_t kMinEfficientBatch = 32;

/// The assumed ratio of the draft model's prefill speed to the target model's.
constexpr size_t kDraftSpeedUp = 4;

constexpr size_t kInvalidationsKept = 64;

/// Runs a step of one request, so that an exception fails only that request.
template <class Step>
void guarded(RequestState& request, const Step& step) {
    try {
        step();
    } catch (const std::exception& error) {
        request.fail(Error(ErrorKind::internal, error.what()));
    }
}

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
    waiting_.push_back(std::move(request));
}

bool Scheduler::is_invalidated(const DocumentSpan& span) const {
    return std::ranges::any_of(
        invalidations_, [&](const Invalidation& invalidation) { return invalidation.overtakes(span); });
}

void Scheduler::claim_document(const CacheScope& scope, const DocumentClaim& claim) {
    if (!is_invalidated(claim.span)) apply_claim(claim, {scope});
}

void Scheduler::apply_claim(const DocumentClaim& claim, const std::vector<CacheScope>& scopes) {
    for (const auto& request : waiting_) request->claim(claim);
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
    for (const auto& request : waiting_) request->forget(invalidation);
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
    if (!waiting_.empty() || !slot_actions_.empty()) suspend_idle_prefill();
    admit();
    if (active_.empty() && waiting_.empty()) start_idle_prefill();
    preempt_to_fit();
    for (const auto& request : active_) guarded(*request, [&] { start(request); });
    preempt_to_fit();
    publish();
    const size_t active = active_.size();
    const bool has_run = run_batch();
    finish_step();
    return has_run || active_.size() != active ||
           std::ranges::contains(active_, Stage::needs_lookup, &RequestState::stage);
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
    std::erase_if(waiting_, [](const auto& request) { return request->is_cancelled(); });
    while (active_.size() < slots_.size()) {
        const auto next = next_to_admit();
        if (next == waiting_.end()) return;
        RequestState& request = **next;
        const auto lowest_idle =
            static_cast<size_t>(std::ranges::find(slots_, false, &Slot::is_busy) - slots_.begin());
        const size_t slot = request.params().slot.value_or(lowest_idle);
        if (!capacity_.has_room_for(request, active_)) return;
        last_admissions_[request.params().tenant] = ++admissions_;
        request.admit(slot);
        if (request.shows_in_slot()) slots_[slot] = request.slot_contents();
        slots_[slot].is_busy = true;
        active_.push_back(std::move(*next));
        waiting_.erase(next);
    }
}

/// Preempted requests go first. A request that wants a busy slot waits without blocking the others.
std::deque<std::shared_ptr<RequestState>>::iterator Scheduler::next_to_admit() {
    std::map<std::string_view, size_t> slots_held;
    for (const auto& request : active_) ++slots_held[request->params().tenant];
    const auto priority = [&](const std::shared_ptr<RequestState>& request) {
        const std::string& tenant = request->params().tenant;
        return request->was_preempted() ? std::tuple(false, 0UZ, uint64_t{0})
                                        : std::tuple(true, slots_held[tenant], last_admissions_[tenant]);
    };
    auto ready = waiting_ | std::views::filter([&](const std::shared_ptr<RequestState>& request) {
                     const std::optional<size_t> slot = request->params().slot;
                     return !slot || !slots_[*slot].is_busy;
                 });
    return std::ranges::min_element(ready, {}, priority).base();
}

void Scheduler::preempt_to_fit() {
    while (!capacity_.holds(active_)) {
        const auto youngest = std::ranges::find_last_if(active_, [](const auto& request) {
                                  return request->stage() != Stage::ended;
                              }).begin();
        (*youngest)->preempt();
        ++model_context_.stats.preemptions;
        slots_[(*youngest)->slot()].is_busy = false;
        waiting_.push_front(std::move(*youngest));
        active_.erase(youngest);
    }
}

/// Moves a request one stage towards running. It starts from the longer of two prefixes: the cached one, and
/// one that another request has computed or will compute.
void Scheduler::start(const std::shared_ptr<RequestState>& request) {
    if (request->stage() == Stage::needs_lookup) {
        request->look_up(
            [post = hooks_.post, weak = std::weak_ptr(request)](RequestState::Callback callback) {
                post([weak, callback = std::move(callback)]() mutable {
                    if (const std::shared_ptr<RequestState> alive = weak.lock()) callback(*alive);
                });
            });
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

/// The prefill tokens allowed in the next batch. A batch cannot be interrupted, so it is sized by time, which
/// bounds the latency of cancellation and of the streams that decode beside it.
size_t Scheduler::prefill_budget(bool others_decode) const {
    if (others_decode && !options_.continuous_batching) return 0;
    if (seconds_per_token_ == 0) return 2 * kMinEfficientBatch;
    return std::max(kMinEfficientBatch,
                    static_cast<size_t>((others_decode ? 0.25 : 1.0) / seconds_per_token_));
}

/// The requests that may join the next batch: those that are ready, and whose adapter set has the time slice.
std::vector<RequestState*> Scheduler::select_ready(bool includes_prefill) {
    std::vector<RequestState*> ready;
    std::vector<AdapterSet> sets;
    for (const auto& request : active_) {
        if (!request->is_running() || request->is_cancelled() ||
            !(includes_prefill || request->is_decoding()))
            continue;
        if (request->sequence().images().awaits_encoder()) continue;
        if (request->waits_for_draft()) continue;
        ready.push_back(request.get());
        sets.push_back(request->scope().adapters);
    }
    if (ready.empty()) return ready;
    const AdapterSet& set = adapter_rotation_.next(sets, hooks_.now());
    std::erase_if(ready, [&](const RequestState* request) { return request->scope().adapters != set; });
    return ready;
}

/// Schedules decode tokens first, then draft tokens, and then at most `budget` prefill tokens.
Scheduler::Batch Scheduler::schedule_batch(size_t budget) {
    const std::vector<RequestState*> ready = select_ready(budget > 0);
    Batch batch;
    const auto fill = [&](bool decoding, size_t limit) {
        for (RequestState* request : ready) {
            if (batch.tokens >= limit || request->is_decoding() != decoding) continue;
            batch.requests.push_back(request);
            batch.tokens +=
                batch.inputs.emplace_back(request->next_input(limit - batch.tokens)).tokens.size();
            if (!decoding && !batch.inputs.back().wants_logits)
                return;  // The oldest prefill is finished first.
        }
    };
    const size_t limit = model_context_.engine.traits().batch;
    fill(true, limit);
    add_draft_tokens(batch, std::ranges::all_of(ready, &RequestState::is_decoding) ? limit : limit / 2);
    fill(false, std::min(limit, batch.tokens + budget));
    for (const auto [request, input] : std::views::zip(batch.requests, batch.inputs))
        input.wants_hidden_states = request->draft() != nullptr && request->draft()->wants_hidden_states();
    return batch;
}

/// Draft tokens share what is left of `limit`, and of the context after each request's next token. So
/// speculation never causes a preemption.
void Scheduler::add_draft_tokens(Batch& batch, size_t limit) {
    if (batch.requests.empty()) return;
    const auto left = [](size_t whole, size_t used) { return whole - std::min(whole, used); };
    const size_t spare =
        std::min(left(limit, batch.tokens), left(capacity_.spare_tokens(active_), batch.requests.size()));
    for (RequestState* request : batch.requests) request->begin_proposal(spare / batch.requests.size());
    for (const std::vector<DraftSequence*> all = draft_sequences();
         DraftSequence::run_batch(all, DraftSequence::Work::propose, SIZE_MAX);) {
    }
    for (size_t i = 0; i < batch.requests.size(); ++i) {
        try {
            batch.inputs[i] = batch.requests[i]->verification_input().value_or(batch.inputs[i]);
            batch.tokens += batch.inputs[i].earlier_logits;
        } catch (const std::exception& error) {
            log::warning("draft tokens were not verified: {}", error.what());
        }
    }
}

/// Returns no outputs if the batch is empty, or if it failed, which ends all running requests.
std::vector<engine::DecodeOutput> Scheduler::forward(const Batch& batch) {
    if (batch.inputs.empty()) return {};
    ++model_context_.stats.batches;
    model_context_.stats.batch_requests += batch.inputs.size();
    try {
        const Time start = hooks_.now();
        model_context_.engine.use_adapters(batch.requests.front()->scope().adapters);
        std::vector<engine::DecodeOutput> outputs = model_context_.engine.decode(batch.inputs);
        if (batch.tokens >= std::min(model_context_.engine.traits().batch, kMinEfficientBatch / 2)) {
            seconds_per_token_ = model_context_.seconds_since(start) / static_cast<double>(batch.tokens);
            model_context_.tiers.set_prefill_speed(seconds_per_token_);
        }
        return outputs;
    } catch (const std::exception& error) {
        for (const auto& request : active_) {
            if (request->is_running()) request->fail(Error(ErrorKind::internal, error.what()));
        }
        return {};
    }
}

/// Returns false if neither the target model nor the draft model had work.
bool Scheduler::run_batch() {
    const size_t budget = prefill_budget(std::ranges::any_of(active_, &RequestState::is_decoding));
    const Batch batch = schedule_batch(budget);
    const std::vector<engine::DecodeOutput> outputs = forward(batch);
    for (const auto [request, input, output] : std::views::zip(batch.requests, batch.inputs, outputs)) {
        if (input.wants_hidden_states && output.is_finite)
            request->draft()->add_hidden_states(input.table->length() - input.tokens.size(),
                                                output.hidden_states);
    }
    // This comes before advance(), which ends a request that only prefills a document.
    const bool has_draft_work = prefill_drafts(kDraftSpeedUp * std::max(budget, kMinEfficientBatch));
    for (size_t i = 0; i < outputs.size(); ++i)
        guarded(*batch.requests[i], [&] { batch.requests[i]->advance(outputs[i]); });
    return !batch.inputs.empty() || has_draft_work;
}

bool Scheduler::prefill_drafts(size_t budget) {
    for (const auto& request : active_) {
        if (request->draft() != nullptr && request->waits_for_draft())
            request->draft()->prefill_to(request->sequence().length());
    }
    return DraftSequence::run_batch(draft_sequences(), DraftSequence::Work::prefill, budget);
}

std::vector<DraftSequence*> Scheduler::draft_sequences() const {
    std::vector<DraftSequence*> all;
    for (const auto& request : active_) {
        if (request->draft() != nullptr) all.push_back(request->draft());
    }
    return all;
}

void Scheduler::trim_ram() {
    for (ModelContext* model_context : model_context_.with_draft()) {
        if (!model_context->tiers.needs_trimming()) continue;
        std::vector<kv::Page> in_use;
        const auto add_pages = [&](const Sequence& sequence) {
            in_use.append_range(sequence.table().full());
            in_use.append_range(sequence.table().window());
        };
        for (const auto& request : active_) {
            if (request->is_running()) add_pages(request->sequence());
            if (request->draft() != nullptr && request->draft()->sequence() != nullptr)
                add_pages(*request->draft()->sequence());
        }
        model_context->tiers.trim(in_use);
    }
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
    for (const auto& request : waiting_) ++stats.waiting_by_tenant[request->params().tenant];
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
    for (const auto& request : std::exchange(waiting_, {})) {
        request->interrupt(error);
        request->send_last_event();
    }
    for (const auto& request : active_) {
        if (request->stage() != Stage::ended) request->interrupt(error);
    }
    finish_step();
}

}  // namespace reprise::scheduler
