#pragma once

#include <string>
#include <string_view>

namespace reprise::documents {

/// Whether a text opens as a whole page does.
bool opens_as_html(std::string_view text);

/// The encoding that a page's first bytes declare, in lower case, or an empty string.
std::string declared_encoding(std::string_view page);

/// The text that a browser would show of `page`, which is UTF-8: a line for each block, a blank line around
/// paragraphs, and a tab between cells. Any text is a page, so this does not refuse one.
std::string text_of_html(std::string_view page);

}  // namespace reprise::documents
