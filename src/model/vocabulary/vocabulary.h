#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "model/tokenizer/encoding.h"
#include "model/vocabulary/markers.h"

struct llama_vocab;

namespace reprise::tokenizer {
struct Definition;
class Tokenizer;
}  // namespace reprise::tokenizer

namespace reprise::model {

/// A model's tokenizer. Any thread may use it, while the model lives.
class Vocabulary {
public:
    /// Text is tokenized by `definition` if there is one, and else by llama.cpp.
    Vocabulary(const llama_vocab* vocab, const std::optional<tokenizer::Definition>& definition);

    [[nodiscard]] const llama_vocab* handle() const { return vocab_; }
    [[nodiscard]] size_t size() const;

    /// llama.cpp's number for the kind of tokenizer.
    [[nodiscard]] int32_t type() const;

    /// The bytes of a valid token. An image's row has none, and nor has a control token unless `special`.
    [[nodiscard]] std::string piece(Token token, bool special) const;

    /// The pieces of valid tokens, control tokens included. It need not be valid UTF-8.
    [[nodiscard]] std::string detokenize(TokenSpan tokens) const;

    [[nodiscard]] bool is_control(Token token) const;
    [[nodiscard]] bool ends_generation(Token token) const;

    /// Those that llama.cpp knows come first. It knows only three from a model's configuration.
    [[nodiscard]] TokenSpan end_tokens() const { return end_tokens_; }

    [[nodiscard]] std::optional<Token> bos() const;
    [[nodiscard]] std::optional<Token> eos() const;

    /// Whether the second text of a pair has token type 1.
    [[nodiscard]] bool marks_pairs() const { return marks_pairs_; }

    struct Special {
        bool add = false;   ///< Add the tokens that the model wants around a text.
        bool parse = true;  ///< Read control tokens where the text spells them.
    };

    /// The tokens of valid UTF-8.
    [[nodiscard]] Tokens tokenize(std::string_view text, Special special) const;

    /// The tokens of a whole prompt, opened by one BOS if the model wants it. A marker that touches one of
    /// `literals`, which are in order, stays text. All else gets the tokens that tokenize() gives it.
    [[nodiscard]] Tokens tokenize_prompt(std::string_view text, std::span<const TextRange> literals) const;

    /// The same with offsets, of which there are none if llama.cpp tokenizes.
    [[nodiscard]] tokenizer::Encoding encode_prompt(std::string_view text,
                                                    std::span<const TextRange> literals) const;

private:
    [[nodiscard]] Tokens llama_tokens(std::string_view text, Special special) const;
    [[nodiscard]] Tokens llama_prompt_tokens(std::string_view text,
                                             std::span<const TextRange> literals) const;
    [[nodiscard]] Tokens tokenize_continuation(std::string_view text) const;

    const llama_vocab* vocab_;
    std::shared_ptr<const tokenizer::Tokenizer> tokenizer_;  ///< Null if llama.cpp tokenizes.
    Tokens end_tokens_;
    std::vector<bool> is_end_token_;
    bool marks_pairs_;

    // For llama.cpp's tokenizer.
    Markers markers_;
    bool keeps_words_apart_;  ///< See WordCache.
};

}  // namespace reprise::model
