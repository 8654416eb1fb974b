#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/token.h"
#include "chat/render.h"
#include "model/vision/image.h"
#include "model/vocabulary/vocabulary.h"

namespace reprise::chat {

struct Prompt {
    Tokens tokens;
    std::vector<model::ImageRef> images;  ///< The images whose placeholder tokens are in `tokens`.

    /// The token positions at which each document starts and ends. White space at its edges is left out,
    /// since its tokens depend on what follows.
    std::vector<DocumentEnd> documents;

    /// The positions at which later prompts are likely to diverge from this one, in ascending order: the
    /// start of each message after the first, the client's cache breakpoints, and last the start of the
    /// answer. An empty message adds none.
    std::vector<size_t> message_starts;

    std::optional<size_t> loop_start;  ///< See Rendering.
};

/// Tokenizes a rendered prompt, and converts its byte offsets to token positions, in linear time.
Prompt tokenize(const model::Vocabulary& vocabulary, const Rendering& rendering);

}  // namespace reprise::chat
