#pragma once

#include <cstddef>
#include <memory>

#include "scheduler/speculative/draft_sequence.h"
#include "scheduler/speculative/ngram_proposer.h"

namespace reprise::scheduler {

/// Proposes draft tokens for one request: from the n-gram proposer if that has any, and otherwise from the
/// draft model or MTP head. Proposals do not depend on what was cached, unless an MTP
/// head lacks state that the target model has: see HiddenStates::take().
class Proposer {
public:
    /// `request` must outlive this; tokens may be added to its prompt.
    Proposer(ModelContext& model_context, const Request& request)
        : model_context_(model_context), request_(request) {}

    /// Starts the draft model on the prompt, if there is one and the request wants it.
    void open(const Sequence::Setup& setup);

    /// Both cache the draft model's state. `length` is that of the target model's sequence.
    void cache_state(size_t length);
    void close(size_t length);

    /// Null if the draft model is not in use.
    [[nodiscard]] DraftSequence* draft() const { return draft_.get(); }

    /// Starts a proposal of at most `limit` tokens, for a step of `requests`. If that falls to the draft
    /// model, the caller must run DraftSequence::run_batch() until it has no more work, and then call take().
    void begin(size_t limit, size_t requests);

    /// Returns the draft tokens, if any. All are in the target model's vocabulary, and none ends generation.
    Tokens take();

    /// Reports that the target model accepted `accepted` of the `proposed` tokens.
    void record_acceptance(size_t proposed, size_t accepted);

private:
    [[nodiscard]] bool wants_drafts() const;
    [[nodiscard]] double price(size_t requests) const;

    ModelContext& model_context_;
    const Request& request_;
    NgramProposer ngram_;
    Tokens ngram_draft_;  ///< Empty unless the current proposal is the n-gram proposer's.
    std::shared_ptr<DraftSequence> draft_;
};

}  // namespace reprise::scheduler
