#include "engine/vocabulary.h"

#include <llama.h>

namespace reprise::engine {

Vocabulary::Vocabulary(const llama_vocab* vocab) : vocab_(vocab) {}

size_t Vocabulary::size() const {
    return static_cast<size_t>(llama_vocab_n_tokens(vocab_));
}

std::string Vocabulary::piece(Token token, bool special) const {
    if (llama_vocab_type(vocab_) == LLAMA_VOCAB_TYPE_NONE) return {};
    const int32_t length = -llama_token_to_piece(vocab_, token, nullptr, 0, 0, special);
    std::string text(static_cast<size_t>(length), '\0');
    llama_token_to_piece(vocab_, token, text.data(), length, 0, special);
    return text;
}

bool Vocabulary::ends_generation(Token token) const {
    return llama_vocab_is_eog(vocab_, token);
}

}  // namespace reprise::engine
