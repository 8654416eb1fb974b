#include <string>
#include <utility>

#include "model/tokenizer/subword_model.h"
#include "model/tokenizer/trie.h"
#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

/// The tokens that start with `prefix`, without it.
Trie tokens_after(std::string_view prefix, const std::vector<std::string>& vocabulary) {
    std::vector<Trie::Entry> entries;
    for (Token token = 0; const std::string_view text : vocabulary) {
        if (text.starts_with(prefix)) entries.push_back({text.substr(prefix.size()), token});
        ++token;
    }
    return Trie(std::move(entries));
}

/// Takes the longest token again and again. A word that is too long, or has any part without a token, is
/// unknown.
class WordPiece final : public SubwordModel {
public:
    explicit WordPiece(const ModelDefinition& definition)
        : starting_(tokens_after("", definition.vocabulary)),
          continuing_(tokens_after(definition.continuing_prefix, definition.vocabulary)),
          unknown_(definition.unknown),
          max_characters_(definition.max_word_characters) {}

    [[nodiscard]] std::vector<Subword> tokenize(std::string_view word) const override {
        size_t characters = 0;
        if (skip_while(word, 0, [&](char32_t /*code*/) { return ++characters <= max_characters_; }) <
            word.size())
            return {{unknown_, 0}};
        std::vector<Subword> subwords;
        for (uint32_t at = 0; at < word.size();) {
            const std::optional<Trie::Match> match =
                (at == 0 ? starting_ : continuing_).longest_prefix(word.substr(at));
            if (!match) return {{unknown_, 0}};
            subwords.push_back({match->value, at});
            at += static_cast<uint32_t>(match->length);
        }
        return subwords;
    }

private:
    Trie starting_, continuing_;
    Token unknown_;
    uint64_t max_characters_;
};

}  // namespace

std::unique_ptr<SubwordModel> make_word_piece(const ModelDefinition& definition) {
    return std::make_unique<WordPiece>(definition);
}

}  // namespace reprise::tokenizer
