#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// `tokenizers` takes its character tables from several libraries, each frozen at its own version of Unicode.
// A model was trained with those, so a character that is newer than a table counts as unassigned here too.
namespace reprise::tokenizer {

/// A character of UTF-8 text. Ill-formed bytes read as U+FFFD.
struct Character {
    char32_t code;
    size_t bytes;
};

Character decode_multibyte(std::string_view text);

inline Character character_at(std::string_view text, size_t at) {
    const auto lead = static_cast<uint8_t>(text[at]);
    return lead < 0x80 ? Character{lead, 1} : decode_multibyte(text.substr(at));
}

/// The character that ends at byte `at`, which is not 0.
Character character_before(std::string_view text, size_t at);

void append_utf8(std::string& text, char32_t code);

/// Where the characters from byte `at` on stop satisfying `predicate`.
size_t skip_while(std::string_view text, size_t at, const auto& predicate) {
    while (at < text.size()) {
        const Character character = character_at(text, at);
        if (!predicate(character.code)) break;
        at += character.bytes;
    }
    return at;
}

/// The length of `text` without the white space at its end.
size_t trimmed_length(std::string_view text);

/// Whether that major version of Unicode, or an earlier one, has the character.
bool is_assigned_by(char32_t code, uint8_t version);

bool is_space(char32_t code);
bool is_numeric(char32_t code);

/// The classes of a pre-tokenizer's regular expression: `\p{L}`, `\p{N}`, `\s`, and the rest.
enum class CharacterClass : uint8_t { letter, number, space, other };
CharacterClass class_of(char32_t code);

/// `\w`.
bool is_word_character(char32_t code);

// As BERT's normalizer and pre-tokenizer see a character.
bool is_bert_control(char32_t code);
bool is_bert_mark(char32_t code);
bool is_bert_punctuation(char32_t code);
bool is_bert_ideograph(char32_t code);

}  // namespace reprise::tokenizer
