#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>

#include "scheduler/output_processor.h"
#include "scheduler/request_handle.h"
#include "scheduler/sequence.h"
#include "scheduler/speculative/proposer.h"

namespace reprise::scheduler {

/// One request, from its arrival to its last event. Once it is queued, only the scheduler's thread may call.
///
/// It waits, is admitted to a slot, searches the cache, and runs. It may be sent back to wait at any point,
/// and then goes on from the cache with the tokens that it has generated.
class RequestState {
public:
    /// Work of our own: reading a slot's tokens to have their state. It leaves no trace in slots or figures.
    struct InternalRequest {
        size_t prompt_length = 0;
        std::function<void(kv::Snapshot)> deliver;  ///< Called before the RequestSummary is sent.
    };

    /// Throws Error if the request's sampling or adapters are invalid.
    RequestState(ModelContext& model_context, Request request, std::shared_ptr<EventChannel> channel,
                 std::optional<InternalRequest> internal = {});

    enum class Stage : uint8_t { waiting, needs_search, searching, found, running, ended };
    [[nodiscard]] Stage stage() const { return stage_; }
    [[nodiscard]] bool is_running() const { return stage_ == Stage::running; }
    [[nodiscard]] bool is_cancelled() const { return channel_->cancelled(); }
    [[nodiscard]] bool shows_in_slot() const { return !internal_ && !request_.is_background && !is_retired_; }
    [[nodiscard]] bool is_internal() const { return internal_.has_value(); }
    [[nodiscard]] bool was_preempted() const { return was_preempted_; }

    /// Whether it is running and has only its last generated tokens to compute.
    [[nodiscard]] bool is_decoding() const;

    /// Its prompt has the generated tokens too.
    [[nodiscard]] const Request& params() const { return request_; }
    [[nodiscard]] const CacheScope& scope() const { return scope_; }
    [[nodiscard]] size_t slot() const { return summary_.slot; }
    [[nodiscard]] size_t tokens_to_generate() const { return output_.limit() - output_.count(); }

    /// What its slot should show: the prompt, or once it has ended, the tokens that were computed.
    [[nodiscard]] Slot slot_contents() const;

    /// How many leading tokens it could take from `other`, were that far enough.
    [[nodiscard]] size_t shareable_prefix(const RequestState& other) const;

    /// If its prompt quotes the claim's document, it goes on as if it had named that.
    void claim(const DocumentClaim& claim);

    /// If it names the retired text, it still gets its answer, but leaves nothing in the cache or its slot.
    void forget(const Invalidation& invalidation);

    void admit(size_t slot);

    /// `done` may be called on any thread, with a letter that must be run on the scheduler's.
    using Callback = std::move_only_function<void(RequestState&)>;
    void look_up(std::function<void(Callback)> done);

    /// Where the search would let it start. Only at the stage `found`.
    [[nodiscard]] size_t matched_length() const { return found_.prefix.length; }

    /// Notes that it lets another task compute their common tokens.
    void follow() { is_following_ = true; }

    /// Starts from what it found. If it has been following, it searches again first.
    void start();

    /// Starts from the first `count` tokens of a running task.
    void start_from(RequestState& leader, size_t count);

    // Only while it is running.
    [[nodiscard]] Sequence& sequence() { return *sequence_; }
    [[nodiscard]] const Sequence& sequence() const { return *sequence_; }
    [[nodiscard]] engine::DecodeInput next_input(size_t budget);
    void advance(const engine::DecodeOutput& output);

    /// Null if it has none.
    [[nodiscard]] DraftSequence* draft() const { return proposer_.draft(); }

    /// Whether it must let its draft catch up first. How far that had come would otherwise change the
    /// guesses.
    [[nodiscard]] bool waits_for_draft() const;

    /// Begins to guess at most `limit` tokens after the one that is due. Only while it is generating.
    void begin_proposal(size_t limit);

    /// That token and the guess, in place of next_run(); nothing if there is no guess.
    [[nodiscard]] std::optional<engine::DecodeInput> verification_input();

    /// Caches the work done, gives up its slot and waits again.
    void preempt();

    /// Ends with `error`, but caches the work done.
    void interrupt(const Error& error);

    /// Ends with `error`, and caches nothing more.
    void fail(const Error& error);

    /// Tells the caller how it ended.
    void send_last_event();

private:
    [[nodiscard]] size_t max_cached_length() const;
    void accept(cache::PrefixMatch found);
    void open_sequence();
    void report_cache_use(const cache::PrefixMatch& prefix_match);
    [[nodiscard]] size_t resumable_in_ram() const;
    void send_progress(size_t done);
    void process_logits(std::span<const float> logits);
    void record_time(bool is_prefill);
    void verify(SpeculativeBranch branch, std::span<const float> logits);
    void generate(std::span<const float> logits);
    void shift_context(size_t kept);
    void finish(FinishReason stop);
    void close();
    void end(Event last);

    ModelContext& model_context_;
    Request request_;
    CacheScope scope_;
    std::shared_ptr<EventChannel> channel_;
    std::optional<InternalRequest> internal_;
    ImageSpans image_spans_;
    OutputProcessor output_;
    Proposer proposer_;
    size_t prompt_length_;
    bool uses_cache_;
    bool is_retired_ = false;

    Stage stage_ = Stage::waiting;
    size_t searches_ = 0;
    cache::PrefixMatch found_;
    std::unique_ptr<Sequence> sequence_;
    std::optional<SpeculativeBranch> branch_;  ///< While a guess is in the batch.
    bool is_replaying_ = false;   ///< The right part of a guess, which recurrent state could not keep.
    size_t closed_length_ = 0;    ///< The length of the last sequence when it closed.
    size_t reported_length_ = 0;  ///< Of the prompt, as told to the caller.
    bool is_following_ = false;
    size_t in_ram_at_search_ = 0;
    bool was_preempted_ = false;
    bool has_started_ = false;
    bool has_read_ = false;  ///< Its prompt, once.

    RequestSummary summary_;
    std::optional<Event> last_;
    Time arrival_;
    Time timed_until_;  ///< At first, when it left the queue.
};

}  // namespace reprise::scheduler
