#pragma once

#include <string>
#include <string_view>

namespace reprise::json_schema {

/// The characters of UTF-8 text, with U+FFFD for what is ill-formed.
std::u32string decode(std::string_view text);

/// As a JSON string, with only the escapes that it needs.
std::string quote(std::string_view text);

/// The end of `text`, cut to fit in a message.
std::string shorten(std::string_view text);

}  // namespace reprise::json_schema
