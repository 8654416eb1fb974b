#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/vocabulary/vocabulary.h"
#include "sampling/params.h"

namespace reprise::sampling {

inline constexpr std::string_view kTagSpace = " \t\r\n";

/// A tag of the reasoning without the white space around it, which a model need not write.
std::string trimmed_tag(std::string tag);

/// Counts one answer's reasoning tokens, and once the budget is spent, forces the tokens that end the
/// reasoning.
class ReasoningBudgetTracker {
public:
    /// `vocabulary` must outlive this.
    ReasoningBudgetTracker(const ReasoningBudget& budget, const model::Vocabulary& vocabulary);

    /// The token that must come next, or nothing if the model may choose.
    [[nodiscard]] std::optional<Token> forced_token() const;

    /// Advances by a token. If it is not the forced one, nothing more is forced.
    void accept(Token token);

private:
    enum class Phase : uint8_t { before, inside, over };

    const model::Vocabulary& vocabulary_;
    std::string open_;
    std::string close_;
    Tokens ending_;
    size_t tokens_left_;
    Phase phase_;
    size_t forced_ = 0;
    std::string tail_;  ///< Enough of the text's end to find a tag in.
};

}  // namespace reprise::sampling
