#include "sampling/reasoning_budget.h"

#include <algorithm>
#include <string_view>

#include "base/utf8.h"

namespace reprise::sampling {

std::string trimmed_tag(std::string tag) {
    tag.erase(tag.find_last_not_of(kTagSpace) + 1);
    return tag.erase(0, tag.find_first_not_of(kTagSpace));
}

ReasoningBudgetTracker::ReasoningBudgetTracker(const ReasoningBudget& budget,
                                               const model::Vocabulary& vocabulary)
    : vocabulary_(vocabulary),
      open_(trimmed_tag(budget.open)),
      close_(trimmed_tag(budget.close)),
      ending_(vocabulary.tokenize(budget.message + budget.close, {})),
      tokens_left_(budget.tokens.value_or(SIZE_MAX)),
      phase_(budget.is_open ? Phase::inside : Phase::before) {}

std::optional<Token> ReasoningBudgetTracker::forced_token() const {
    if (phase_ != Phase::inside || tokens_left_ > 0 || forced_ == ending_.size()) return std::nullopt;
    if (forced_ == 0 && utf8::unfinished_tail(tail_) > 0) return std::nullopt;
    return ending_[forced_];
}

void ReasoningBudgetTracker::accept(Token token) {
    if (phase_ == Phase::over) return;
    if (const std::optional<Token> expected = forced_token()) {
        if (token != *expected || ++forced_ == ending_.size()) phase_ = Phase::over;
        return;
    }
    tail_ += vocabulary_.piece(token, /*special=*/true);
    if (phase_ == Phase::before) {
        // An opening tag counts only at the start of the answer.
        tail_.erase(0, tail_.find_first_not_of(kTagSpace));
        if (open_.starts_with(tail_) && tail_ != open_) return;
        phase_ = tail_.starts_with(open_) ? Phase::inside : Phase::over;
        return;
    }
    if (tail_.contains(close_)) phase_ = Phase::over;
    tokens_left_ -= std::min(tokens_left_, 1UZ);
    constexpr size_t kLongestCharacter = 4;
    tail_.erase(0, tail_.size() - std::min(tail_.size(), close_.size() + kLongestCharacter));
}

}  // namespace reprise::sampling
