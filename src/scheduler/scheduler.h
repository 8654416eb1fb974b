#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "scheduler/adapter_rotation.h"
#include "scheduler/capacity.h"
#include "scheduler/prefill_order.h"
#include "scheduler/request_state.h"
#include "scheduler/waiting_queue.h"

namespace reprise::scheduler {

/// Continuous batching: decides what runs, one batch at a time. It has no thread or clock of its own, and a
/// single thread must drive it.
///
/// The WaitingQueue admits requests while there are slots and Capacity for them, and the PrefillOrder shares
/// the batches among their prompts. When decoding outgrows the context or the memory, the youngest request is
/// preempted: it returns to the head of the queue and later resumes from the cache. The oldest always has
/// room, so no request fails or starves.
class Scheduler {
public:
    struct Hooks {
        Clock now;
        PostCallback post;

        /// Reports the state after each step, before any caller learns that its request has ended.
        std::function<void(const SchedulerStats&, const std::vector<Slot>&)> publish;

        /// Null if no request has images. It must post a callback after each tile, to wake the scheduler.
        ImageEncoder* image_encoder = nullptr;

        /// Waits until a callback is posted, and returns false if none is by the given time. May be null.
        std::function<bool(Time)> await_callback;
    };

    /// `engine`, and `disk_cache` unless it is null, must outlive this, as must the parts of `draft`.
    Scheduler(engine::Engine& engine, disk::DiskCache* disk_cache, const SchedulerOptions& options,
              Hooks hooks, const DraftModel& draft = {});

    [[nodiscard]] ModelContext& model_context() { return model_context_; }

    void enqueue(std::shared_ptr<RequestState> request);

    /// Calls `action(slots)` once `slot` is idle, before another request takes it.
    void when_idle(size_t slot, std::move_only_function<void(std::vector<Slot>&)> action);

    /// See EngineClient::claim_document, EngineClient::forget_document and EngineClient::clear_ram.
    void claim_document(const CacheScope& scope, const DocumentClaim& claim);
    void forget(const Invalidation& invalidation);
    void clear(const std::string& tenant);

    /// Whether a recent invalidation removed the span's text after that was fetched.
    [[nodiscard]] bool is_invalidated(const DocumentSpan& span) const;

    /// Evicts idle state for the charges that others have added to the memory budget.
    void trim_ram();

    /// Runs at most one batch. Returns false if there is nothing to do until a callback or a request arrives.
    bool step();

    /// Ends all requests with `error`, and caches their work.
    void interrupt_all(const Error& error);

private:
    /// The requests of one forward pass, and the input of each.
    struct Batch {
        std::vector<RequestState*> requests;
        std::vector<engine::DecodeInput> inputs;
        size_t tokens = 0;
        RequestState* first_prefill = nullptr;  ///< Whose turn it is, even if only its draft model runs.

        /// Adds the request's next input, and returns its size. That exceeds `budget` if it cannot be split.
        size_t add(RequestState& request, size_t budget);
    };

    void apply_claim(const DocumentClaim& claim, const std::vector<CacheScope>& scopes);
    bool start_and_run();
    void start_idle_prefill();
    void suspend_idle_prefill();
    [[nodiscard]] bool runs_idle_prefill() const;
    void admit();
    void start(const std::shared_ptr<RequestState>& request);
    void preempt_to_fit();
    void requeue(const RequestState& request);
    void recover_from_bad_alloc();
    void finish_step();
    void publish();

    // These are in batches.cpp.
    void expect_lookup();
    [[nodiscard]] bool await_lookups(size_t budget);
    [[nodiscard]] std::vector<RequestState*> select_ready(bool includes_prefill);
    [[nodiscard]] Batch schedule_batch(size_t budget);
    void add_prefill(Batch& batch, std::span<RequestState* const> requests, size_t budget);
    void add_draft_tokens(Batch& batch, size_t limit);
    [[nodiscard]] std::vector<engine::DecodeOutput> forward(const Batch& batch);
    bool run_batch(size_t budget);
    bool prefill_drafts(size_t budget, const RequestState* first);
    [[nodiscard]] std::vector<DraftSequence*> draft_sequences() const;
    [[nodiscard]] size_t prefill_budget(bool others_decode) const;

    SchedulerOptions options_;
    Hooks hooks_;
    ModelContext model_context_;
    StateMemory memory_{model_context_, options_.memory};
    Capacity capacity_{model_context_, memory_};
    std::vector<Slot> slots_;
    std::vector<std::pair<size_t, std::move_only_function<void(std::vector<Slot>&)>>> slot_actions_;
    WaitingQueue waiting_{model_context_, capacity_};
    std::vector<std::shared_ptr<RequestState>> active_;  ///< Admitted requests, oldest first.
    std::deque<Invalidation> invalidations_;  ///< The most recent, for requests still in the task queue.
    PrefillOrder prefill_order_;
    std::optional<Time> lookup_deadline_;    ///< Until when the next batch may wait for new lookups.
    std::weak_ptr<RequestState> ran_short_;  ///< The last request that ran out of memory while it was alone.
    AdapterRotation adapter_rotation_;
    double seconds_per_token_ = 0;  ///< Of the last batch large enough to measure.
};

}  // namespace reprise::scheduler
