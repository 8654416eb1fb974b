#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "scheduler/output_processor.h"
#include "scheduler/request_handle.h"
#include "scheduler/sequence.h"
#include "scheduler/speculative/proposer.h"

namespace reprise::scheduler {

/// The state of one request, from its arrival to its last event. Once it is queued, only the scheduler thread
/// may call.
class RequestState {
public:
    /// Marks a request that the server makes itself, to prefill a slot's tokens. It shows neither in the
    /// slots nor in the statistics.
    struct InternalRequest {
        size_t prompt_length = 0;

        /// Takes their state, before the RequestSummary is sent. Without it they are only cached: see
        /// Slot::awaits_prefill.
        std::function<void(kv::Snapshot)> deliver;
    };

    /// The transitions, which are asserted:
    ///
    ///     waiting       -> needs_lookup   admit()
    ///     needs_lookup  -> looking_up     look_up()
    ///     needs_lookup  -> matched        look_up(), if the request does not use the cache
    ///     looking_up    -> matched        the lookup's callback
    ///     matched       -> following      follow()
    ///     matched       -> running        start() or start_from()
    ///     matched       -> needs_lookup   start(), if RAM has gained a longer prefix since the lookup
    ///     following     -> running        start_from()
    ///     following     -> needs_lookup   start(): the leader is gone, and has left its work in the cache
    ///     running       -> needs_lookup   a context shift
    ///     any admitted  -> waiting        preempt() or restart()
    ///     any other     -> ended          the last token, interrupt() or fail()
    enum class Stage : uint8_t { waiting, needs_lookup, looking_up, matched, following, running, ended };

    /// Throws Error if the request's sampling parameters or adapters are invalid, or if the queue has no
    /// memory for it.
    RequestState(ModelContext& model_context, Request request, std::shared_ptr<EventChannel> channel,
                 std::optional<InternalRequest> internal = {});

    [[nodiscard]] Stage stage() const { return static_cast<Stage>(state_.index()); }
    [[nodiscard]] bool is_running() const { return stage() == Stage::running; }
    [[nodiscard]] bool is_cancelled() const { return channel_->cancelled(); }
    [[nodiscard]] bool is_idle_prefill() const { return internal_ && !internal_->deliver; }
    [[nodiscard]] bool was_preempted() const { return preemptions_ > 0; }
    [[nodiscard]] bool uses_cache() const { return cache_use_ == CacheUse::on; }
    [[nodiscard]] bool shows_in_slot() const {
        return !internal_ && !request_.is_background && cache_use_ != CacheUse::invalidated;
    }

    /// Whether it is running, and has only its latest generated tokens left to compute.
    [[nodiscard]] bool is_decoding() const;

    /// Whether it was never preempted, or has got further since. Only while it is running.
    [[nodiscard]] bool has_made_progress() const {
        return !was_preempted() || sequence().length() > closed_length_;
    }

    /// The request as submitted, except that generated tokens are appended to its prompt.
    [[nodiscard]] const Request& params() const { return request_; }
    [[nodiscard]] const CacheScope& scope() const { return scope_; }
    [[nodiscard]] Time arrival() const { return arrival_; }
    [[nodiscard]] size_t slot() const { return summary_.slot; }
    [[nodiscard]] size_t tokens_to_generate() const { return output_.limit() - output_.count(); }

    /// What its slot should show: the prompt or, once the request has ended, all tokens that were computed.
    [[nodiscard]] Slot slot_contents() const;

    /// How many leading tokens it could take from `other`, once that has computed them.
    [[nodiscard]] size_t shareable_prefix(const RequestState& other) const;

    /// If the prompt quotes the claim's document, tracks that document as if the request had named it.
    void claim(const DocumentClaim& claim);

    /// If the request uses the invalidated document, it is still answered, but leaves nothing in the cache or
    /// in its slot.
    void forget(const Invalidation& invalidation);

    void admit(size_t slot);

    /// Starts the prefix cache lookup. `done` may be called on any thread, and must run its callback on the
    /// scheduler thread.
    using Callback = std::move_only_function<void(RequestState&)>;
    void look_up(std::function<void(Callback)> done);

    // These four need the stage `matched` or `following`.

    /// The length of the cached prefix that the lookup found.
    [[nodiscard]] size_t matched_length() const;

    /// Waits for another request, its leader, to prefill their common prefix.
    void follow();

    /// Starts from the cached prefix, unless the lookup is out of date and must be repeated.
    void start();

    /// Starts from the first `count` tokens of a running request.
    void start_from(RequestState& leader, size_t count);

    // These five need the stage `running`.

    [[nodiscard]] Sequence& sequence() { return *std::get<Running>(state_).sequence; }
    [[nodiscard]] const Sequence& sequence() const { return *std::get<Running>(state_).sequence; }

    /// Its part of the next batch: at most `budget` tokens.
    [[nodiscard]] engine::DecodeInput next_input(size_t budget);

    /// Processes the batch's output: samples or verifies tokens, caches state, and may end the request.
    void advance(const engine::DecodeOutput& output);

    /// Whether the draft model must catch up first. Otherwise draft tokens would depend on how much of the
    /// prompt the draft model's cache had.
    [[nodiscard]] bool waits_for_draft() const;

    /// Null if the request has no sequence in a draft model.
    [[nodiscard]] DraftSequence* draft() const { return proposer_.draft(); }

    /// Starts proposing at most `limit` draft tokens, for a step of `requests`. Only while is_decoding().
    void begin_proposal(size_t limit, size_t requests);

    /// The last sampled token and the draft tokens, to replace next_input(). Empty if nothing was proposed.
    [[nodiscard]] std::optional<engine::DecodeInput> verification_input();

    /// Caches the work done, gives up the slot and waits again. It later resumes from the cache, with the
    /// tokens that it has generated.
    void preempt();

    /// The same, but caches nothing, as the engine may have lost its state.
    void restart();

    /// Ends with `error`, but caches the work done.
    void interrupt(const Error& error);

    /// Ends with `error`, and caches nothing more.
    void fail(const Error& error);

    /// Sends the caller the summary or the error. Only at the stage `ended`.
    void send_last_event();

private:
    // One type for each Stage, with the data that exists only then.
    struct Waiting {};
    struct NeedsLookup {};
    struct LookingUp {
        size_t ram_length;  ///< The prefix that RAM had when the lookup began.
    };
    struct Matched {
        cache::PrefixMatch match;
        size_t ram_length;  ///< As in LookingUp.
    };
    struct Following {
        cache::PrefixMatch match;
    };
    /// Recurrent state could not be rolled back to the last accepted draft token, so the accepted tokens are
    /// being computed again.
    struct Replay {};
    struct Running {
        std::unique_ptr<Sequence> sequence;

        /// A branch while draft tokens are in the batch.
        std::variant<std::monostate, SpeculativeBranch, Replay> speculation;
    };
    struct Ended {
        std::optional<Error> error;
    };
    using State = std::variant<Waiting, NeedsLookup, LookingUp, Matched, Following, Running, Ended>;
    static_assert(std::variant_size_v<State> == static_cast<size_t>(Stage::ended) + 1);

    /// How far the caller has seen the request get. It only advances: recomputing tokens after a preemption
    /// or a context shift does not take it back.
    enum class Phase : uint8_t { not_started, prefill, decode };

    /// Moves only from `on` to `off` to `invalidated`. Both later values stop caching, and `invalidated` also
    /// leaves the slot empty.
    enum class CacheUse : uint8_t { on, off, invalidated };

    /// The only function that changes the stage. Leaving `running` closes the sequence.
    void enter(State next);

    [[nodiscard]] bool is_captured() const { return internal_ && internal_->deliver; }
    [[nodiscard]] PrefixGrid grid() const {
        return {model_context_.engine.traits().prefix_grid, image_spans_};
    }
    [[nodiscard]] bool is_replaying() const;
    [[nodiscard]] size_t max_cached_length() const;
    [[nodiscard]] size_t resumable_in_ram() const;
    void finish_lookup(cache::PrefixMatch match);
    [[nodiscard]] cache::PrefixMatch take_match();
    void open_sequence(cache::PrefixMatch match);
    void report_cache_use(const cache::PrefixMatch& match);
    void send_progress(size_t done);
    void process_logits(std::span<const float> logits);
    void record_time(bool is_prefill);
    void verify(SpeculativeBranch branch, std::span<const float> logits);
    void generate(std::span<const float> logits);
    void shift_context(size_t kept);
    void finish(FinishReason stop);

    ModelContext& model_context_;
    Request request_;
    MemoryBudget::Charge memory_ = model_context_.memory.charge(request_);
    CacheScope scope_;
    std::shared_ptr<EventChannel> channel_;
    std::optional<InternalRequest> internal_;
    ImageSpans image_spans_;
    OutputProcessor output_;
    Proposer proposer_;
    size_t prompt_length_;

    CacheUse cache_use_;
    Phase phase_ = Phase::not_started;
    State state_;
    size_t lookup_id_ = 0;  ///< Identifies the latest lookup, so that an earlier one's result is dropped.
    size_t preemptions_ = 0;
    size_t closed_length_ = 0;  ///< The length of the last sequence when it was closed.
    size_t closed_cacheable_length_ = 0;
    size_t reported_length_ = 0;  ///< The prefill progress last sent to the caller.

    RequestSummary summary_;
    Time arrival_;
    Time timed_until_;  ///< Time before this has been added to the summary already.
};

/// Admitted requests, in the order of their admission.
using ActiveRequests = std::span<const std::shared_ptr<RequestState>>;

}  // namespace reprise::scheduler
