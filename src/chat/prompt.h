#pragma once

#include <cstddef>
#include <vector>

#include "base/token.h"
#include "chat/render.h"
#include "model/vision/image.h"
#include "model/vocabulary/vocabulary.h"

namespace reprise::chat {

struct Prompt {
    Tokens tokens;
    std::vector<model::ImageRef> images;  ///< Those whose tokens are among them.

    /// How many tokens reach to each one's start and end. White space there is left out, since its tokens
    /// depend on what follows.
    std::vector<DocumentEnd> documents;

    /// Where later prompts are likely to part from this one, rising: at the start of each message after the
    /// first, at the client's breakpoints, and last at the answer. An empty message has no start.
    std::vector<size_t> message_starts;
};

/// Takes time in proportion to the text.
Prompt tokenize(const model::Vocabulary& vocabulary, const Rendering& rendering);

}  // namespace reprise::chat
