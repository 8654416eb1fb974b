#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/token.h"
#include "scheduler/speculative/options.h"

namespace reprise::scheduler {

/// Returns `count` tokens that may follow `text`: those that followed the longest earlier occurrence of its
/// suffix, or the latest of equally long ones. An occurrence near the end is assumed to repeat. Returns no
/// tokens if no occurrence satisfies `options`.
Tokens find_continuation(TokenSpan text, const NgramOptions& options, size_t count);

/// Proposes draft tokens for one request by prompt lookup, and adapts to how many of them are accepted.
///
/// On a CPU a rejected token costs a large part of what an accepted one saves. So drafts grow only while they
/// are accepted, and after a complete rejection the proposer backs off: it goes on predicting the next token,
/// but proposes nothing until enough predictions in a row were correct.
class NgramProposer {
public:
    /// Returns at most `limit` tokens to follow `text`, from the first enabled variant that finds a match.
    /// Returns none while backing off.
    Tokens propose(TokenSpan text, std::span<const NgramOptions> variants, size_t limit);

    /// Reports that the model accepted `accepted` of the `proposed` tokens of the last draft.
    void record_acceptance(size_t proposed, size_t accepted);

private:
    /// The first token of a draft that was withheld.
    struct Prediction {
        size_t position;
        Token token;
    };

    void score_prediction(TokenSpan text);

    size_t draft_length_ = 8;
    size_t required_streak_ = 0;  ///< Correct predictions in a row that end the back-off.
    size_t streak_ = 0;
    std::optional<Prediction> prediction_;
};

}  // namespace reprise::scheduler
