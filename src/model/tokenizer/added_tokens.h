#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "model/tokenizer/definition.h"
#include "model/tokenizer/encoding.h"
#include "model/tokenizer/normalizers.h"
#include "model/tokenizer/trie.h"

namespace reprise::tokenizer {

/// Cuts added tokens out of a text: the leftmost first, and of those the longest.
class AddedTokens {
public:
    /// Takes those of `tokens` that are looked for in the text as it was given.
    static AddedTokens raw(std::span<const AddedToken> tokens);

    /// Takes the others, which are looked for after `normalizers` have run.
    static AddedTokens normalized(std::span<const AddedToken> tokens, const Normalizers& normalizers);

    struct Visitor {
        /// Whether a token that the text spells in this range is to be left in the text.
        std::function<bool(const AddedToken&, TextRange)> stays_text;
        std::function<void(TextRange)> on_text;
        std::function<void(Token, size_t begin)> on_token;
    };

    /// Visits the tokens and the texts between them, in order.
    void split(std::string_view text, const Visitor& visitor) const;

private:
    AddedTokens(std::span<const AddedToken> tokens, const Normalizers* normalizers);

    std::vector<AddedToken> tokens_;
    Trie spellings_;  ///< Gives indices into `tokens_`.
};

}  // namespace reprise::tokenizer
