#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "scheduler/sequence.h"

namespace reprise::scheduler {

/// A request's tokens in the draft model, which follows the model through the prompt and then guesses.
///
/// It is a sequence like any other, in the draft's own workplace: with pages, checkpoints and tiers of its
/// own. A draft that fails only stops guessing.
class DraftSequence : public std::enable_shared_from_this<DraftSequence> {
public:
    /// `request` must outlive this; tokens may be added to its prompt.
    DraftSequence(ModelContext& model_context, const Request& request, Sequence::Setup setup);

    /// Searches the cache, and opens the sequence when the answer comes.
    void start();

    void stop_caching();

    /// Whether it is still searching, or has fewer than `length` tokens.
    [[nodiscard]] bool is_behind(size_t length) const;

    /// Null unless it is open.
    [[nodiscard]] Sequence* sequence() { return sequence_ ? &*sequence_ : nullptr; }

    // These two set it work for run_batch().
    void prefill_to(size_t length) { target_length_ = length; }
    void propose(size_t count);

    /// What it has guessed, once run_batch() has no more to do.
    Tokens take_draft_tokens();

    enum class Work : uint8_t { prefill, propose };

    /// Computes at most `room` tokens of that work of `drafts`, which are all that their workplace has. False
    /// if there is none.
    static bool run_batch(std::span<DraftSequence* const> drafts, Work work, size_t budget);

private:
    void open(cache::PrefixMatch match);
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
    size_t target_length_ = 0;
    size_t draft_length_ = 0;  ///< Tokens of the guess that is under way.
    Tokens draft_tokens_;
    std::optional<SpeculativeBranch> branch_;
};

}  // namespace reprise::scheduler
