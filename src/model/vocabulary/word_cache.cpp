#include "model/vocabulary/word_cache.h"

#include <span>
#include <string>
#include <utility>

#include "model/vocabulary/vocabulary.h"

namespace reprise::model {
namespace {

bool is_visible(char byte) {
    return byte > ' ' && byte <= '~';
}

bool opens_word(char byte) {
    return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '"';
}

std::vector<std::string_view> words_of(std::string_view text) {
    std::vector<std::string_view> words;
    size_t begin = 0;
    for (size_t at = text.find(' ', 1); at < text.size() - 1; at = text.find(' ', at + 1)) {
        if (!is_visible(text[at - 1]) || !opens_word(text[at + 1])) continue;
        words.push_back(text.substr(begin, at - begin));
        begin = at;
    }
    words.push_back(text.substr(begin));
    return words;
}

struct Unknown {
    std::string_view word;
    Tokens* tokens;
};

/// Assigns the tokens of the concatenated words to each word. Returns false if a token crosses a boundary.
bool assign_to_words(const Vocabulary& vocabulary, TokenSpan tokens, std::span<const Unknown> words) {
    for (const auto& [word, own] : words) {
        size_t bytes = 0;
        for (; bytes < word.size() && !tokens.empty(); tokens = tokens.subspan(1))
            bytes += vocabulary.piece(own->emplace_back(tokens.front()), /*special=*/true).size();
        if (bytes != word.size()) return false;
    }
    return tokens.empty();
}

}  // namespace

bool WordCache::joins_words(std::string_view spelling) {
    for (size_t at = 1; at < spelling.size(); ++at) {
        // A space, as it is spelled in added tokens, in byte-level ones and in SentencePiece's.
        const std::string_view rest = spelling.substr(at);
        if (is_visible(spelling[at - 1]) &&
            (rest.starts_with(' ') || rest.starts_with("Ġ") || rest.starts_with("▁")))
            return true;
    }
    return false;
}

void WordCache::tokenize(std::string_view text, Tokens& tokens) {
    const std::vector<std::string_view> words = words_of(text);
    if (is_disabled_ || words.size() < 3) {
        const auto [entry, is_new] = known_whole_.try_emplace(text);
        if (is_new) entry->second = vocabulary_.tokenize(text, {});
        tokens.append_range(entry->second);
        return;
    }
    // The first and last words have different neighbours from the rest, so they are never cached.
    Tokens first;
    Tokens last;
    std::vector<const Tokens*> in_order{&first};
    std::vector<Unknown> unknown{{.word = words.front(), .tokens = &first}};
    for (const std::string_view word : std::span(words).subspan(1, words.size() - 2)) {
        const auto [entry, is_new] = known_.try_emplace(word);
        in_order.push_back(&entry->second);
        if (is_new) unknown.push_back({.word = word, .tokens = &entry->second});
    }
    in_order.push_back(&last);
    unknown.push_back({.word = words.back(), .tokens = &last});

    std::string joined;
    for (const Unknown& entry : unknown) joined += entry.word;
    is_disabled_ = !assign_to_words(vocabulary_, vocabulary_.tokenize(joined, {}), unknown);
    if (is_disabled_) {
        tokenize(text, tokens);
        return;
    }
    for (const Tokens* own : in_order) tokens.append_range(*own);
}

}  // namespace reprise::model
