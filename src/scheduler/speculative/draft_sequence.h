#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "scheduler/sequence.h"
#include "scheduler/speculative/hidden_states.h"

namespace reprise::scheduler {

/// A request's sequence in the draft model, which prefills alongside the target model and then proposes draft
/// tokens.
///
/// It is an ordinary Sequence in the draft model's ModelContext, with its own pages, checkpoints and cache
/// tiers. If the draft model fails, the request continues without it.
///
/// An MTP head is a draft model that also reads the target model's hidden states, so it follows that model
/// and never runs ahead of it, except in a branch.
class DraftSequence : public std::enable_shared_from_this<DraftSequence> {
public:
    /// `request` must outlive this; tokens may be added to its prompt.
    DraftSequence(ModelContext& model_context, const Request& request, Sequence::Setup setup);

    /// Starts the prefix cache lookup, and opens the sequence when that returns.
    void start();

    void stop_caching();

    /// Caches its state. An MTP head first catches up with the `length` tokens that the target model has
    /// computed, as their hidden states cannot be had again.
    void cache_state(size_t length);

    [[nodiscard]] bool wants_hidden_states() const { return is_mtp_head() && sequence_; }

    /// Takes the target model's hidden states for the tokens from `position` on, if it wants them.
    void add_hidden_states(size_t position, std::span<const float> states);

    /// Whether its lookup is still pending, or it has fewer than `length` tokens.
    [[nodiscard]] bool is_behind(size_t length) const;

    /// Null unless it is open.
    [[nodiscard]] Sequence* sequence() { return sequence_ ? &*sequence_ : nullptr; }

    // These two queue work for run_batch().
    void prefill_to(size_t length) { target_length_ = length; }
    void propose(size_t count);

    /// The proposed tokens. Call it once run_batch() has no more work.
    Tokens take_draft_tokens();

    enum class Work : uint8_t { prefill, propose };

    /// Runs one batch of at most `budget` tokens of the given kind of work. `drafts` must be all the
    /// sequences of their model, unless that is an MTP head, where a failure costs the others nothing.
    /// Returns false if there was no such work.
    static bool run_batch(std::span<DraftSequence* const> drafts, Work work, size_t budget);

private:
    [[nodiscard]] bool is_mtp_head() const { return model_context_.engine.traits().is_mtp_head; }
    void open(cache::PrefixMatch match);
    [[nodiscard]] size_t whole_chunks(size_t length) const;
    [[nodiscard]] bool is_in_vocabulary(TokenSpan tokens) const;
    [[nodiscard]] std::optional<engine::DecodeInput> next_input(size_t budget);
    void advance(const engine::DecodeOutput& output);
    void close();

    /// Runs a step, and closes if it throws.
    template <class Step>
    void guarded(const Step& step);

    ModelContext& model_context_;
    const Request& request_;
    Sequence::Setup setup_;
    bool is_looking_up_ = false;
    std::optional<Sequence> sequence_;
    HiddenStates hidden_states_;
    size_t target_length_ = 0;
    size_t draft_length_ = 0;  ///< The tokens wanted in the current proposal; zero if there is none.
    Tokens draft_tokens_;
    std::optional<SpeculativeBranch> branch_;
};

}  // namespace reprise::scheduler
