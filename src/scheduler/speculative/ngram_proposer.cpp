#include "scheduler/speculative/ngram_proposer.h"

#include <algorithm>
#include <cmath>

namespace reprise::scheduler {
namespace {

/// A longer match predicts no better, and measuring all of it would take quadratic time.
constexpr size_t kMaxMatchLength = 64;

/// The decay before any match has been seen, and how much growth that guess counts for.
constexpr double kFirstDecay = 3;
constexpr double kFirstGrowth = 0.5;

}  // namespace

Tokens NgramMatch::continuation(TokenSpan text, size_t count) const {
    const TokenSpan period = text.subspan(end);
    Tokens draft(count);
    for (size_t i = 0; i < count; ++i) draft[i] = period[i % period.size()];
    return draft;
}

// One pass over the text costs far less than attention over it, so there is no index to keep.
std::optional<NgramMatch> find_match(TokenSpan text, const NgramOptions& options) {
    const size_t enough = std::max(options.ngram_size, kMaxMatchLength);
    size_t best_end = 0;
    size_t best_length = 0;
    size_t occurrences = 0;
    for (size_t end = text.size();
         end-- > options.ngram_size && (best_length < enough || occurrences < options.min_hits);) {
        size_t length = 0;
        while (length < std::min(end, enough) && text[end - 1 - length] == text[text.size() - 1 - length])
            ++length;
        if (length < options.ngram_size) continue;
        ++occurrences;
        if (length <= best_length) continue;
        best_end = end;
        best_length = length;
    }
    if (occurrences < options.min_hits) return std::nullopt;
    return NgramMatch{.end = best_end, .length = best_length};
}

Tokens NgramProposer::propose(TokenSpan text, std::span<const NgramOptions> variants, size_t limit,
                              double price) {
    if (prediction_ && prediction_->position < text.size())
        record_acceptance(1, text[prediction_->position] == prediction_->token ? 1 : 0);
    prediction_.reset();
    for (const NgramOptions& options : variants) {
        const std::optional<NgramMatch> match = options.is_on ? find_match(text, options) : std::nullopt;
        if (!match) continue;
        match_length_ = match->length;
        const double decay = (ended_matches_ + kFirstDecay * kFirstGrowth) / (growth_ + kFirstGrowth);
        const double paying = std::min(static_cast<double>(match->length) * (std::pow(price, -1 / decay) - 1),
                                       double{SpeculativeOptions::kLongest});
        if (paying < 1) {
            prediction_ = Prediction{.position = text.size(), .token = text[match->end]};
            return {};
        }
        const size_t count = std::max(static_cast<size_t>(paying), options.min_tokens);
        return match->continuation(text, std::min({count, options.max_tokens, limit}));
    }
    return {};
}

void NgramProposer::record_acceptance(size_t proposed, size_t accepted) {
    constexpr double kKept = 0.9;
    ended_matches_ = kKept * ended_matches_ + (accepted < proposed ? 1 : 0);
    growth_ =
        kKept * growth_ + std::log1p(static_cast<double>(accepted) / static_cast<double>(match_length_));
}

}  // namespace reprise::scheduler
