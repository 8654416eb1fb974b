#include "model/tokenizer/added_tokens.h"

#include <algorithm>
#include <string>
#include <utility>

#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

bool touches_word(std::string_view text, TextRange range) {
    return (range.begin > 0 && is_word_character(character_before(text, range.begin).code)) ||
           (range.end < text.size() && is_word_character(character_at(text, range.end).code));
}

}  // namespace

AddedTokens AddedTokens::raw(std::span<const AddedToken> tokens) {
    return {tokens, nullptr};
}

AddedTokens AddedTokens::normalized(std::span<const AddedToken> tokens, const Normalizers& normalizers) {
    return {tokens, &normalizers};
}

AddedTokens::AddedTokens(std::span<const AddedToken> tokens, const Normalizers* normalizers) {
    std::vector<std::string> spellings;
    for (const AddedToken& token : tokens) {
        if (token.normalized != (normalizers != nullptr)) continue;
        EditedText spelling(token.content);
        if (normalizers) normalizers->apply(spelling);
        spellings.emplace_back(spelling.view());
        tokens_.push_back(token);
    }
    std::vector<Trie::Entry> entries;
    entries.reserve(spellings.size());
    for (const std::string& spelling : spellings)
        entries.push_back({spelling, static_cast<int32_t>(entries.size())});
    spellings_ = Trie(std::move(entries));
}

void AddedTokens::split(std::string_view text, const Visitor& visitor) const {
    size_t done = 0;  // After a token that strips white space, this is ahead of the search.
    for (size_t at = 0; at < text.size() && !tokens_.empty();) {
        const std::optional<Trie::Match> match = spellings_.longest_prefix(text.substr(at));
        if (!match) {
            ++at;
            continue;
        }
        const AddedToken& token = tokens_[static_cast<size_t>(match->value)];
        TextRange range{.begin = at, .end = at + match->length};
        at = range.end;
        if ((token.single_word && touches_word(text, range)) || visitor.stays_text(token, range)) continue;

        if (token.lstrip && done < range.begin)
            range.begin = done + trimmed_length(TextRange{done, range.begin}.of(text));
        if (token.rstrip) range.end = skip_while(text, std::max(range.end, done), is_space);
        if (done < range.begin) visitor.on_text({.begin = done, .end = range.begin});
        visitor.on_token(token.id, range.begin);
        done = range.end;
    }
    if (done < text.size()) visitor.on_text({.begin = done, .end = text.size()});
}

}  // namespace reprise::tokenizer
