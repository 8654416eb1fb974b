#pragma once

#include <string>
#include <string_view>

// Text from outside, made safe to show. A control here is a character that a terminal obeys, or that changes
// the order or the lines of the text around it: C0 but for the tab, DEL, C1, Unicode's bidirectional
// controls, and its line and paragraph separators. Bytes that are not UTF-8 become U+FFFD.
namespace reprise {

/// For names and messages: one line, with each control spelled out, as in `\n` or `\u{1b}`.
std::string escape_controls(std::string_view text);

/// `text` in double quotes, with quotes, backslashes and all invisible characters escaped, as in `\u{a0}`.
/// Cache keys and slot files hold this spelling, so it must not change.
std::string in_quotes(std::string_view text);

/// For prose: keeps line feeds, and leaves the other controls out.
std::string strip_controls(std::string_view text);

}  // namespace reprise
