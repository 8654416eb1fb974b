#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/token.h"
#include "scheduler/speculative/options.h"

namespace reprise::scheduler {

/// An earlier occurrence of a text's last `length` tokens, which ends before token `end`.
struct NgramMatch {
    size_t end = 0;
    size_t length = 0;

    /// The `count` tokens that follow it in `text`. An occurrence near the end is assumed to repeat.
    [[nodiscard]] Tokens continuation(TokenSpan text, size_t count) const;
};

/// The longest earlier occurrence of a suffix of `text` that satisfies `options`, or the latest of equally
/// long ones.
std::optional<NgramMatch> find_match(TokenSpan text, const NgramOptions& options);

/// Proposes draft tokens for one request by prompt lookup, as many as are likely to pay.
///
/// The longer a quotation has gone on, the longer it tends to last. So a match of n tokens is taken to hold
/// for k more with the probability (n / (n + k))^decay, and the decay is estimated from the request's matches
/// so far. Where no draft would pay, the lookup is still compared with the next token, which costs nothing.
class NgramProposer {
public:
    /// Returns at most `limit` tokens to follow `text`, from the first enabled variant that finds a match.
    /// Each is more likely than `price` to be accepted: see DraftPrice.
    Tokens propose(TokenSpan text, std::span<const NgramOptions> variants, size_t limit, double price);

    /// Reports that the model accepted `accepted` of the `proposed` tokens of the last draft.
    void record_acceptance(size_t proposed, size_t accepted);

private:
    /// The first token of a draft that was withheld.
    struct Prediction {
        size_t position;
        Token token;
    };

    size_t match_length_ = 0;  ///< Of the last draft or prediction.
    std::optional<Prediction> prediction_;

    // The decay is estimated as the ratio of these two. Old matches fade from both.
    double ended_matches_ = 0;
    double growth_ = 0;  ///< The sum of the logarithms of the factors by which the matches grew.
};

}  // namespace reprise::scheduler
