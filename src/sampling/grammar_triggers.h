#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sampling/params.h"

namespace reprise::sampling {

/// Finds the trigger of a lazy grammar in the generated tokens. llama.cpp can do that too, but its regex
/// matcher recurses for each character, so a long answer overflows the stack.
class GrammarTriggers {
public:
    /// Throws an Error for a pattern that is not valid.
    GrammarTriggers(const Grammar& grammar, const ReasoningBudget& reasoning);
    ~GrammarTriggers();

    struct Match {
        Tokens tokens;       ///< From the one in which the match starts to the last.
        size_t skipped = 0;  ///< Bytes of the first token that precede the match.
    };

    /// Adds a token, whose bytes are `piece`.
    std::optional<Match> add(Token token, std::string_view piece);

private:
    struct Pattern;

    /// Where the text after the reasoning starts, or nothing while that is not known. The first `searched`
    /// bytes have been seen before.
    [[nodiscard]] std::optional<size_t> end_of_reasoning(size_t searched) const;

    Tokens trigger_tokens_;
    std::vector<std::string> words_;
    std::vector<Pattern> patterns_;

    std::string reasoning_open_;  ///< Empty if the prompt has opened it.
    std::string reasoning_close_;
    bool may_reason_;  ///< Whether there is reasoning to skip that has not ended.

    std::string text_;
    size_t words_from_ = 0;
    Tokens tokens_;
    std::vector<size_t> starts_;  ///< Of each token in the text.
};

}  // namespace reprise::sampling
