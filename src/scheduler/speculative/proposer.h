#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "scheduler/speculative/draft_sequence.h"

namespace reprise::scheduler {

/// Guesses how one request's answer goes on. Its guesses depend on the tokens alone, and never on what
/// the cache had.
class Proposer {
public:
    /// `request` must outlive this; tokens may be added to its prompt.
    Proposer(ModelContext& model_context, const Request& request)
        : model_context_(model_context), request_(request) {}

    /// Starts the draft model on the prompt, if there is one and the request wants it.
    void open(const Sequence::Setup& setup);

    /// Caches what the draft has read.
    void keep_all();

    void close();

    /// Null if there is none.
    [[nodiscard]] DraftSequence* draft() const { return draft_.get(); }

    /// Begins a guess of at most `limit` tokens. The draft may then have work to do before take().
    void begin(size_t limit);

    /// The guess, which may be empty. All its tokens are the model's, and none ends an answer.
    Tokens take();

    /// Learns that `right` of the `guessed` tokens were.
    void learn(size_t guessed, size_t right);

private:
    /// Whether look-up has been right often enough, unsent, to be worth a batch again.
    bool is_trusted();

    ModelContext& model_context_;
    const Request& request_;
    std::shared_ptr<DraftSequence> draft_;
    Tokens looked_up_;
    size_t reach_ = 8;  ///< How far the next look-up guesses.

    // Wrong guesses raise the doubt, and as many look-ups in a row must then come true before one is sent.
    size_t doubt_ = 0;
    size_t come_true_ = 0;
    struct Forecast {
        size_t index;
        Token token;
    };
    std::optional<Forecast> unsent_;
};

}  // namespace reprise::scheduler
