#include "scheduler/speculative/ngram_proposer.h"

#include <algorithm>

namespace reprise::scheduler {
namespace {

/// A longer match predicts no better, and measuring all of it would take quadratic time.
constexpr size_t kMaxMatchLength = 64;

constexpr size_t kMaxRequiredStreak = 8;

}  // namespace

// One pass over the text costs far less than attention over it, so there is no index to keep.
Tokens find_continuation(TokenSpan text, const NgramOptions& options, size_t count) {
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
    if (occurrences < options.min_hits) return {};
    const TokenSpan period = text.subspan(best_end);
    Tokens draft(count);
    for (size_t i = 0; i < count; ++i) draft[i] = period[i % period.size()];
    return draft;
}

Tokens NgramProposer::propose(TokenSpan text, std::span<const NgramOptions> variants, size_t limit) {
    score_prediction(text);
    for (const NgramOptions& options : variants) {
        if (!options.is_on) continue;
        const size_t count =
            std::min({std::max(draft_length_, options.min_tokens), options.max_tokens, limit});
        Tokens draft = find_continuation(text, options, count);
        if (draft.empty()) continue;
        if (streak_ >= required_streak_) return draft;
        prediction_ = Prediction{.position = text.size(), .token = draft.front()};
        break;
    }
    return {};
}

void NgramProposer::score_prediction(TokenSpan text) {
    if (!prediction_ || prediction_->position >= text.size()) return;
    streak_ = text[prediction_->position] == prediction_->token ? streak_ + 1 : 0;
    prediction_.reset();
}

void NgramProposer::record_acceptance(size_t proposed, size_t accepted) {
    draft_length_ = accepted == proposed ? std::max(draft_length_, 2 * proposed) : (proposed + accepted) / 2;
    if (accepted == 0) required_streak_ = std::min(required_streak_ + 1, kMaxRequiredStreak);
    if (accepted > 2) required_streak_ = 0;
    if (accepted < proposed) streak_ = 0;
}

}  // namespace reprise::scheduler
