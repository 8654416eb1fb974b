#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// UTF-8 decoding, and Python's character classes. An invalid byte counts as one character, which decodes as
// U+FFFD.
namespace reprise::jinja {

struct Character {
    char32_t code;
    size_t size;
};

Character decode_wide(std::string_view bytes);

/// The character that starts at `offset`, which is before the end.
inline Character character_at(std::string_view bytes, size_t offset) {
    const auto lead = static_cast<uint8_t>(bytes[offset]);
    return lead < 0x80 ? Character{lead, 1} : decode_wide(bytes.substr(offset));
}

/// The character that ends at `offset`, which is past the start.
Character character_before(std::string_view bytes, size_t offset);

size_t count_characters(std::string_view bytes);

/// The offset of the character with this index, or the size if there are fewer characters.
size_t offset_of_character(std::string_view bytes, size_t index);

/// Encodes U+FFFD for a code that is not a Unicode scalar value.
std::string encode(char32_t code);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_digit(char32_t code);
bool is_numeric(char32_t code);
bool is_alphanumeric(char32_t code);
bool is_printable(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool is_cased(char32_t code);

enum class Case : uint8_t { lower, upper, folded, title };

/// With the mappings that change length, such as ß to SS. For `title`, give one character.
std::string map_case(std::string_view bytes, Case target);

}  // namespace reprise::jinja
