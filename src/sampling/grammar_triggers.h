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
    explicit GrammarTriggers(const Grammar& grammar);
    ~GrammarTriggers();

    struct Match {
        Tokens tokens;       ///< From the one in which the match starts to the last.
        size_t skipped = 0;  ///< Bytes of the first token that precede the match.
    };

    /// Adds a token, whose bytes are `piece`.
    std::optional<Match> add(Token token, std::string_view piece);

private:
    struct Pattern;

    Tokens trigger_tokens_;
    std::vector<std::string> words_;
    std::vector<Pattern> patterns_;

    std::string text_;
    Tokens tokens_;
    std::vector<size_t> starts_;  ///< Of each token in the text.
};

}  // namespace reprise::sampling
