#pragma once

#include <string>
#include <string_view>

// Symbol and Wingdings draw their own signs for the codes of letters: an `m` in Symbol shows as `μ`. Files
// hold those codes as they are, or moved to the private use area from U+F000.
namespace reprise::extractor {

/// What `text` shows in `font`, where either kind of code may occur.
std::string shown_in(std::string_view font, std::string_view text);

/// The same for a text in which only the private codes are still the font's own.
std::string with_private_codes_resolved(std::string_view font, std::string_view text);

/// The character of a code point in UTF-8.
std::string character(char32_t code);

}  // namespace reprise::extractor
