#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace reprise::formats {

/// Whether ICU has an encoding of this name.
bool is_encoding(std::string_view name);

/// Nothing if `bytes` are not valid in `encoding`, or that is unknown. A character that is cut off at the end
/// becomes U+FFFD. As in browsers, a name such as ISO-8859-1 or GB2312 stands for its Windows superset.
std::optional<std::string> to_utf8(std::string_view bytes, std::string_view encoding);

/// The text of a file in UTF-8, with no byte-order mark and no NUL. The encoding is the first of:
///
///  1. the one that a byte-order mark names,
///  2. UTF-8, if the bytes are that but for characters that are cut off at the ends of lines,
///  3. `chosen`, which the user named,
///  4. `declared`, which the file or its request names,
///  5. the one that is detected.
///
/// Throws NotText for binary data, and an `invalid` Error if the encoding is in doubt.
std::string decode(std::string_view bytes, std::string_view chosen, std::string_view declared);

/// Whether the bytes cannot be text in UTF-8 or an older encoding.
bool is_binary(std::string_view bytes);

}  // namespace reprise::formats
