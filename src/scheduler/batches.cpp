// The part of Scheduler that plans and runs a batch.

#include <algorithm>
#include <chrono>
#include <new>
#include <ranges>

#include "base/log.h"
#include "scheduler/guarded.h"
#include "scheduler/scheduler.h"
#include "scheduler/shared_prefix.h"

namespace reprise::scheduler {
namespace {

/// Smaller batches spend too much of their time loading the weights.
constexpr size_t kMinEfficientBatch = 32;

/// The assumed ratio of the draft model's prefill speed to the target model's.
constexpr size_t kDraftSpeedUp = 4;

bool is_looking_up(const RequestState& request) {
    return request.stage() == RequestState::Stage::looking_up ||
           (request.draft() != nullptr && request.draft()->is_behind(0));
}

/// What a running request has yet to prefill, in the target model's time.
size_t remaining_prefill(const RequestState& request, ActiveRequests active) {
    const size_t draft_lag =
        request.waits_for_draft() ? request.sequence().length() - request.draft()->sequence()->length() : 0;
    return prefill_until_answer(request, active) + draft_lag / kDraftSpeedUp;
}

}  // namespace

/// Most lookups take far less time than a batch, so the next batch may wait a little for one that starts now.
void Scheduler::expect_lookup() {
    constexpr std::chrono::milliseconds kLookupGrace{30};
    if (!lookup_deadline_) lookup_deadline_ = hooks_.now() + kLookupGrace;
}

/// If the next batch would only be a chunk of a long prompt, waits for the new lookups, as one may be a hit.
/// Returns whether a callback came.
bool Scheduler::await_lookups(size_t budget) {
    if (!hooks_.await_callback || !lookup_deadline_ || hooks_.now() >= *lookup_deadline_) return false;
    bool awaits_any = waiting_.awaits_disk();
    std::optional<size_t> shortest;
    for (const auto& request : active_) {
        if (is_looking_up(*request)) {
            awaits_any = true;
        } else if (request->is_running() && !request->is_decoding()) {
            shortest = std::min(shortest.value_or(SIZE_MAX), remaining_prefill(*request, active_));
        }
    }
    return awaits_any && budget > 0 && shortest >= std::min(budget, model_context_.engine.traits().batch) &&
           hooks_.await_callback(*lookup_deadline_);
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
        if (request->is_decoding() ? request->waits_for_draft() : is_looking_up(*request)) continue;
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
    const size_t limit = model_context_.engine.traits().batch;
    Batch batch;
    std::vector<RequestState*> prefilling;
    for (RequestState* request : select_ready(budget > 0)) {
        if (!request->is_decoding()) {
            prefilling.push_back(request);
        } else if (batch.tokens < limit) {
            batch.add(*request, limit - batch.tokens);
        }
    }
    std::ranges::stable_sort(prefilling, {}, &RequestState::arrival);  // A displaced one keeps its age.
    add_draft_tokens(batch, prefilling.empty() ? limit : limit / 2);
    if (!prefilling.empty() && batch.tokens < limit)
        add_prefill(batch, prefilling, std::min(limit - batch.tokens, budget));
    for (const auto [request, input] : std::views::zip(batch.requests, batch.inputs))
        input.wants_hidden_states = request->draft() != nullptr && request->draft()->wants_hidden_states();
    return batch;
}

/// Adds a chunk of the prompt whose turn it is, and then other prompts that end within the budget. A part of
/// a long one would only delay their first tokens.
void Scheduler::add_prefill(Batch& batch, std::span<RequestState* const> requests, size_t budget) {
    std::vector<PrefillOrder::Prefill> ready;
    for (const RequestState* request : requests)
        ready.push_back(
            {.tenant = request->params().tenant, .remaining = remaining_prefill(*request, active_)});
    const auto run = [&](size_t index) {
        const size_t offered = std::min(budget, ready[index].remaining);
        const size_t tokens =
            requests[index]->waits_for_draft() ? offered : batch.add(*requests[index], offered);
        prefill_order_.charge(ready, index, tokens);
        budget -= std::min(budget, tokens);
    };
    const size_t first = prefill_order_.next(ready, budget);
    batch.first_prefill = requests[first];
    run(first);
    for (size_t index = 0; index < ready.size(); ++index) {
        if (index != first && ready[index].remaining <= budget) run(index);
    }
}

size_t Scheduler::Batch::add(RequestState& request, size_t budget) {
    requests.push_back(&request);
    const size_t count = inputs.emplace_back(request.next_input(budget)).tokens.size();
    tokens += count;
    return count;
}

/// Draft tokens share what is left of `limit`, and of the context after each request's next token. So
/// speculation never causes a preemption.
void Scheduler::add_draft_tokens(Batch& batch, size_t limit) {
    if (batch.requests.empty()) return;
    const auto left = [](size_t whole, size_t used) { return whole - std::min(whole, used); };
    const size_t spare =
        std::min(left(limit, batch.tokens), left(capacity_.spare_tokens(active_), batch.requests.size()));
    const size_t count = batch.requests.size();
    for (RequestState* request : batch.requests) request->begin_proposal(spare / count, count);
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
        if (batch.first_prefill != nullptr &&
            batch.tokens >= std::min(model_context_.engine.traits().batch, kMinEfficientBatch / 2)) {
            seconds_per_token_ = model_context_.seconds_since(start) / static_cast<double>(batch.tokens);
            model_context_.tiers.set_prefill_speed(seconds_per_token_);
        }
        return outputs;
    } catch (const std::bad_alloc&) {
        throw;
    } catch (const std::exception& error) {
        for (const auto& request : active_) {
            if (request->is_running()) request->fail(Error(ErrorKind::internal, error.what()));
        }
        return {};
    }
}

/// Returns false if neither the target model nor the draft model had work.
bool Scheduler::run_batch(size_t budget) {
    lookup_deadline_.reset();
    const Time start = hooks_.now();
    const Batch batch = schedule_batch(budget);
    const std::vector<engine::DecodeOutput> outputs = forward(batch);
    for (const auto [request, input, output] : std::views::zip(batch.requests, batch.inputs, outputs)) {
        if (input.wants_hidden_states && output.is_finite)
            request->draft()->add_hidden_states(input.table->length() - input.tokens.size(),
                                                output.hidden_states);
    }
    // This comes before advance(), which ends a request that only prefills a document.
    const bool has_draft_work =
        prefill_drafts(kDraftSpeedUp * std::max(budget, kMinEfficientBatch), batch.first_prefill);
    for (size_t i = 0; i < outputs.size(); ++i) {
        RequestState& request = *batch.requests[i];
        guarded(request, [&] { request.advance(outputs[i]); });
        if (!request.is_decoding()) trim_ram();  // It may have cached a checkpoint, and so may the next.
    }
    if (!outputs.empty() && batch.first_prefill == nullptr)
        model_context_.draft_price.record(outputs.size(), batch.tokens, model_context_.seconds_since(start));
    return !batch.inputs.empty() || has_draft_work;
}

bool Scheduler::prefill_drafts(size_t budget, const RequestState* first) {
    for (const auto& request : active_) {
        if (request->draft() != nullptr && request->waits_for_draft())
            request->draft()->prefill_to(request->sequence().length());
    }
    std::vector<DraftSequence*> drafts = draft_sequences();
    if (first != nullptr)
        std::ranges::stable_partition(drafts,
                                      [&](const DraftSequence* draft) { return draft == first->draft(); });
    return DraftSequence::run_batch(drafts, DraftSequence::Work::prefill, budget);
}

std::vector<DraftSequence*> Scheduler::draft_sequences() const {
    std::vector<DraftSequence*> all;
    for (const auto& request : active_) {
        if (request->draft() != nullptr) all.push_back(request->draft());
    }
    return all;
}

}  // namespace reprise::scheduler
