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

    /// The llama_vocab_type.
    [[nodiscard]] int32_t type() const;

    /// The bytes of a valid token. Empty for an image row, and for a control token unless `special`.
    [[nodiscard]] std::string piece(Token token, bool special) const;

    /// The pieces of valid tokens, control tokens included. It need not be valid UTF-8.
    [[nodiscard]] std::string detokenize(TokenSpan tokens) const;

    [[nodiscard]] bool is_control(Token token) const;
    [[nodiscard]] bool ends_generation(Token token) const;

    /// All end-of-generation tokens. Those that llama.cpp knows, of which a model's configuration gives only
    /// three, come first.
    [[nodiscard]] TokenSpan end_tokens() const { return end_tokens_; }

    [[nodiscard]] std::optional<Token> bos() const;
    [[nodiscard]] std::optional<Token> eos() const;

    /// Whether the second text of a pair has token type 1.
    [[nodiscard]] bool marks_pairs() const { return marks_pairs_; }

    struct Special {
        bool add = false;   ///< Add the tokens that the model wants around a text.
        bool parse = true;  ///< Parse control tokens that the text spells.
    };

    /// The tokens of valid UTF-8.
    [[nodiscard]] Tokens tokenize(std::string_view text, Special special) const;

    /// Tokenizes a whole prompt, with exactly one BOS if the model wants one. A marker that overlaps one of
    /// `literals`, which are sorted, stays plain text. Everything else gets the same tokens as from
    /// tokenize().
    [[nodiscard]] Tokens tokenize_prompt(std::string_view text, std::span<const TextRange> literals) const;

    /// The same with byte offsets, which are empty if llama.cpp tokenizes.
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
