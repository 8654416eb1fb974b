// The regular expressions are written out as code, which never backtracks. Each function gives the length of
// the match at the start of a text.

#include "model/tokenizer/pre_tokenizers.h"

#include <algorithm>
#include <array>
#include <utility>

#include "model/tokenizer/unicode.h"

namespace reprise::tokenizer {
namespace {

bool is_at(std::string_view text, size_t at, CharacterClass wanted) {
    return at < text.size() && class_of(character_at(text, at).code) == wanted;
}

size_t end_of_run(std::string_view text, size_t at, CharacterClass wanted) {
    return skip_while(text, at, [&](char32_t code) { return class_of(code) == wanted; });
}

bool is_newline(char32_t code) {
    return code == '\r' || code == '\n';
}

/// `'s|'t|'re|'ve|'m|'ll|'d`, or 0.
size_t match_contraction(std::string_view text, bool ignores_case) {
    if (!text.starts_with('\'')) return 0;
    if (ignores_case && text.starts_with("'ſ")) return std::string_view("'ſ").size();  // It folds to s.
    const auto fold = [&](char byte) {
        return ignores_case && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
    };
    constexpr std::array<std::string_view, 7> kContractions{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (const std::string_view contraction : kContractions) {
        if (std::ranges::equal(text.substr(0, contraction.size()), contraction, {}, fold))
            return contraction.size();
    }
    return 0;
}

/// `\s+(?!\S)|\s+`: the last space of a run is left for the word after it.
size_t match_spaces(std::string_view text) {
    const size_t end = skip_while(text, 0, is_space);
    const size_t last = end - character_before(text, end).bytes;
    return end == text.size() || last == 0 ? end : last;
}

/// `CONTRACTION| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|SPACES`
size_t match_gpt2(std::string_view text) {
    if (const size_t length = match_contraction(text, /*ignores_case=*/false); length > 0) return length;
    const size_t start = text.size() > 1 && text.front() == ' ' ? 1 : 0;
    const CharacterClass first = class_of(character_at(text, start).code);
    return first == CharacterClass::space ? match_spaces(text) : end_of_run(text, start, first);
}

/// `(?i:CONTRACTION)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,DIGITS}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|SPACES`
size_t match_tiktoken(std::string_view text, size_t digits) {
    if (const size_t length = match_contraction(text, /*ignores_case=*/true); length > 0) return length;
    const Character first = character_at(text, 0);
    const CharacterClass first_class = class_of(first.code);
    if (first_class == CharacterClass::number) {
        size_t end = first.bytes;
        for (; digits > 1 && is_at(text, end, CharacterClass::number); --digits)
            end += character_at(text, end).bytes;
        return end;
    }
    if (first_class == CharacterClass::letter ||
        (!is_newline(first.code) && is_at(text, first.bytes, CharacterClass::letter)))
        return end_of_run(text, first.bytes, CharacterClass::letter);
    if (const size_t start = first.code == ' ' ? 1 : 0; is_at(text, start, CharacterClass::other))
        return skip_while(text, end_of_run(text, start, CharacterClass::other), is_newline);
    const size_t last_newline = text.substr(0, skip_while(text, 0, is_space)).find_last_of("\r\n");
    return last_newline == std::string_view::npos ? match_spaces(text) : last_newline + 1;
}

/// The characters from `begin` on that are `in_word`, or else the one that is there.
TextRange run_or_character(std::string_view text, size_t begin, const auto& in_word) {
    const size_t end = skip_while(text, begin, in_word);
    const bool is_single = end == begin && end < text.size();
    return {.begin = begin, .end = is_single ? end + character_at(text, end).bytes : end};
}

}  // namespace

TextRange first_word(PreTokenizer pre_tokenizer, std::string_view text) {
    switch (pre_tokenizer) {
        case PreTokenizer::whitespace:
            return run_or_character(text, skip_while(text, 0, is_space),
                                    [](char32_t code) { return !is_space(code); });
        case PreTokenizer::bert:
            return run_or_character(text, skip_while(text, 0, is_space), [](char32_t code) {
                return !is_space(code) && !is_bert_punctuation(code);
            });
        case PreTokenizer::digits:
            return run_or_character(text, 0, [](char32_t code) { return !is_numeric(code); });
        case PreTokenizer::gpt2:
            return {.end = match_gpt2(text)};
        case PreTokenizer::llama3:
            return {.end = match_tiktoken(text, 3)};
        case PreTokenizer::qwen2:
            return {.end = match_tiktoken(text, 1)};
    }
    std::unreachable();
}

}  // namespace reprise::tokenizer
