#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/token.h"
#include "engine/markers.h"

struct llama_vocab;

namespace reprise::engine {

/// A model's tokenizer. Any thread may use it, while the model lives.
class Vocabulary {
public:
    explicit Vocabulary(const llama_vocab* vocab);

    [[nodiscard]] const llama_vocab* handle() const { return vocab_; }
    [[nodiscard]] size_t size() const;

    /// The library's number for the kind of tokenizer.
    [[nodiscard]] int32_t type() const;

    /// The bytes of a valid token. An image's row has none, and nor has a control token unless `special`.
    [[nodiscard]] std::string piece(Token token, bool special) const;

    /// The pieces of valid tokens, control tokens included. It need not be valid UTF-8.
    [[nodiscard]] std::string detokenize(TokenSpan tokens) const;

    [[nodiscard]] bool is_control(Token token) const;
    [[nodiscard]] bool ends_generation(Token token) const;
    [[nodiscard]] TokenSpan end_tokens() const { return end_tokens_; }
    [[nodiscard]] std::optional<Token> bos() const;
    [[nodiscard]] std::optional<Token> eos() const;

    struct Special {
        bool add = false;   ///< Add the tokens that the model wants around a text.
        bool parse = true;  ///< Read control tokens where the text spells them.
    };

    /// The library's own tokens for valid UTF-8.
    [[nodiscard]] Tokens tokenize(std::string_view text, Special special) const;

    /// The tokens of a whole prompt, opened by one BOS if the model wants it. A marker that touches one of
    /// `literals`, which are in order, stays text. All else gets the tokens that tokenize() gives it.
    [[nodiscard]] Tokens tokenize_prompt(std::string_view text, std::span<const TextRange> literals) const;

private:
    [[nodiscard]] Tokens tokenize_continuation(std::string_view text) const;

    const llama_vocab* vocab_;
    Markers markers_;
    Tokens end_tokens_;
    bool keeps_words_apart_;  ///< See WordMemo.
};

}  // namespace reprise::engine
