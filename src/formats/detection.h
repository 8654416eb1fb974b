#pragma once

#include <optional>
#include <string>
#include <string_view>

// The encoding of bytes that do not name one.
namespace reprise::formats {

/// The name of UTF-16 in a byte order, if ICU takes the bytes for that, or else an empty string.
std::string detect_wide_encoding(std::string_view bytes);

/// The text in UTF-8, or nothing if its encoding is in doubt.
///
/// uchardet and ICU each name an encoding for almost any bytes, and each is often wrong about a short text
/// (docs/formats.md has the figures). So a guess counts only if it is confirmed.
std::optional<std::string> detect_and_decode(std::string_view bytes);

}  // namespace reprise::formats
