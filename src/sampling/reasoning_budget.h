#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "model/vocabulary/vocabulary.h"
#include "sampling/params.h"

namespace reprise::sampling {

/// Counts the tokens of one answer's reasoning, and once its budget is spent, dictates those that end it.
class ReasoningBudgetTracker {
public:
    /// `vocabulary` must outlive this.
    ReasoningBudgetTracker(const ReasoningBudget& budget, const model::Vocabulary& vocabulary);

    /// The token that must come next, if the choice is not the model's.
    [[nodiscard]] std::optional<Token> due() const;

    /// Moves past a token. Any other than the one that was due leaves the rest to the model.
    void accept(Token token);

private:
    enum class Phase : uint8_t { before, inside, over };

    const model::Vocabulary& vocabulary_;
    std::string open_;
    std::string close_;
    Tokens ending_;
    size_t left_;
    Phase phase_;
    size_t dictated_ = 0;
    std::string tail_;  ///< Enough of the text's end to find a mark in.
};

}  // namespace reprise::sampling
