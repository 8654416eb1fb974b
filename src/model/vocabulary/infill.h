#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/token.h"
#include "model/vocabulary/vocabulary.h"

namespace reprise::model {

/// The context of a fill-in-the-middle (FIM) request.
struct FimInput {
    /// Text from elsewhere in the project.
    struct Snippet {
        std::string filename;
        std::string text;
    };

    std::vector<Snippet> snippets;
    Tokens before;
    Tokens line;  ///< What follows `before` and is never cut: the cursor's line so far.
    Tokens after;
};

struct InfillLayout {
    size_t context = 0;
    size_t near = 0;      ///< Token budget around the gap: 3/4 before it, and 1/4 after.
    size_t reserved = 0;  ///< Tokens of the context that are kept for the answer.
    bool is_suffix_first = false;
};

/// Builds the FIM prompt. Snippets get the room that is left, and are truncated from the start.
/// Throws an `unsupported` Error if the model has no FIM tokens.
Tokens infill_prompt(const Vocabulary& vocabulary, const FimInput& input, const InfillLayout& layout);

}  // namespace reprise::model
