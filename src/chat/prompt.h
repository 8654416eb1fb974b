#pragma once

#include <cstddef>
#include <vector>

#include "chat/render.h"
#include "core/token.h"
#include "engine/vocabulary.h"

namespace reprise::chat {

struct Prompt {
    Tokens tokens;

    /// For each document, how many tokens reach to its end. It may be off by the white space that the
    /// tokenizer adds or strips: a text's last tokens depend on what follows it anyway.
    std::vector<size_t> document_ends;
};

Prompt tokenize(const engine::Vocabulary& vocabulary, const Rendering& rendering);

}  // namespace reprise::chat
