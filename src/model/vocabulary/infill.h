#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/token.h"
#include "model/vocabulary/vocabulary.h"

namespace reprise::model {

/// A gap in a file, for a model that was trained to fill in the middle.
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
    size_t near = 0;      ///< Tokens around the gap: three quarters before it, and one after.
    size_t reserved = 0;  ///< Of the context, for the answer.
    bool is_suffix_first = false;
};

/// The prompt that asks for the gap's text. Snippets get the room that is left, and lose their start.
/// Throws an `unsupported` Error if the model has no tokens for it.
Tokens infill_prompt(const Vocabulary& vocabulary, const FimInput& gap, const InfillLayout& layout);

}  // namespace reprise::model
