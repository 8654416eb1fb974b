#pragma once

#include <string>
#include <string_view>

// Makes untrusted text safe to display. A "control" is a character that a terminal interprets, or that
// changes the direction or line breaks of the text around it: C0 except tab, DEL, C1, Unicode's bidirectional
// controls, and its line and paragraph separators. Invalid UTF-8 becomes U+FFFD.
namespace reprise {

/// For names and messages: returns one line, with each control escaped, as in `\n` or `\u{1b}`.
std::string escape_controls(std::string_view text);

/// `text` in double quotes, with quotes, backslashes and all invisible characters escaped, as in `\u{a0}`.
/// Cache keys and slot files hold this spelling, so it must not change.
std::string in_quotes(std::string_view text);

/// For prose: keeps line feeds, and removes the other controls.
std::string strip_controls(std::string_view text);

}  // namespace reprise
