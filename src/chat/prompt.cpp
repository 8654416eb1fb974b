#include "chat/prompt.h"

namespace reprise::chat {

Prompt tokenize(const engine::Vocabulary& vocabulary, const Rendering& rendering) {
    Prompt prompt{.tokens = vocabulary.tokenize_prompt(rendering.text, rendering.literals)};
    size_t count = 0;
    size_t bytes = 0;
    for (const size_t end : rendering.document_ends) {
        for (; bytes < end && count < prompt.tokens.size(); ++count) {
            const Token token = prompt.tokens[count];
            const std::string piece = vocabulary.piece(token, /*special=*/true);
            const bool was_added =
                count == 0 && token == vocabulary.bos() && !rendering.text.starts_with(piece);
            if (!was_added) bytes += piece.size();
        }
        prompt.document_ends.push_back(count);
    }
    return prompt;
}

}  // namespace reprise::chat
