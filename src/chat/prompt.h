#pragma once

#include <cstddef>
#include <vector>

#include "chat/render.h"
#include "core/token.h"
#include "engine/vocabulary.h"

namespace reprise::chat {

struct Prompt {
    Tokens tokens;

    /// For each document, how many tokens reach to its end. White space there is left out, since its tokens
    /// depend on what follows.
    std::vector<size_t> document_ends;

    /// Where each message after the first starts, and then the answer; rising. The tokens before a start hold
    /// the earlier messages' texts, and do not depend on the later ones'. An empty message has no start.
    std::vector<size_t> message_starts;
};

/// Takes time in proportion to the text.
Prompt tokenize(const engine::Vocabulary& vocabulary, const Rendering& rendering);

}  // namespace reprise::chat
