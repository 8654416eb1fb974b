#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "scheduler/adapter_rotation.h"
#include "scheduler/capacity.h"
#include "scheduler/request_state.h"

namespace reprise::scheduler {

/// Continuous batching: decides what runs, one batch at a time. It has no thread or clock of its own, and a
/// single thread must drive it.
///
/// Waiting requests are admitted while there are free slots and their tokens fit the context. Each tenant's
/// requests are first come, first served; among tenants, the one with the fewest slots goes first, and then
/// the one admitted longest ago. When decoding outgrows the context, the youngest request is preempted: it
/// returns to the head of the queue and later resumes from the cache. The oldest is never preempted, so no
/// request fails or starves.
class Scheduler {
public:
    struct Hooks {
        Clock now;
        PostCallback post;

        /// Reports the state after each step, before any caller learns that its request has ended.
        std::function<void(const SchedulerStats&, const std::vector<Slot>&)> publish;

        /// Null if no request has images. It must post a callback after each tile, to wake the scheduler.
        ImageEncoder* image_encoder = nullptr;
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
    };

    void apply_claim(const DocumentClaim& claim, const std::vector<CacheScope>& scopes);
    void start_idle_prefill();
    void suspend_idle_prefill();
    [[nodiscard]] bool runs_idle_prefill() const;
    void admit();
    [[nodiscard]] std::deque<std::shared_ptr<RequestState>>::iterator next_to_admit();
    void start(const std::shared_ptr<RequestState>& request);
    void preempt_to_fit();
    [[nodiscard]] std::vector<RequestState*> select_ready(bool includes_prefill);
    [[nodiscard]] Batch schedule_batch(size_t budget);
    void add_draft_tokens(Batch& batch, size_t limit);
    [[nodiscard]] std::vector<engine::DecodeOutput> forward(const Batch& batch);
    bool run_batch();
    bool prefill_drafts(size_t budget);
    [[nodiscard]] std::vector<DraftSequence*> draft_sequences() const;
    void trim_ram();
    void finish_step();
    void publish();
    [[nodiscard]] size_t prefill_budget(bool others_decode) const;

    SchedulerOptions options_;
    Hooks hooks_;
    ModelContext model_context_;
    Capacity capacity_{model_context_};
    std::vector<Slot> slots_;
    std::vector<std::pair<size_t, std::move_only_function<void(std::vector<Slot>&)>>> slot_actions_;
    std::deque<std::shared_ptr<RequestState>> waiting_;
    std::vector<std::shared_ptr<RequestState>> active_;  ///< Admitted requests, oldest first.
    std::deque<Invalidation> invalidations_;  ///< The most recent, for requests still in the task queue.
    std::map<std::string, uint64_t> last_admissions_;  ///< The serial number of each tenant's latest.
    uint64_t admissions_ = 0;
    AdapterRotation adapter_rotation_;
    double seconds_per_token_ = 0;  ///< Of the last batch large enough to measure.
};

}  // namespace reprise::scheduler
