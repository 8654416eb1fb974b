#pragma once

#include <chrono>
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

/// The text of a Word file with its changes accepted, and then its notes: a line for each paragraph, and a
/// tab between cells. Throws an `invalid` Error that reads on from the file's name if the ZIP archive `bytes`
/// is something else, is damaged, or unpacks to more than kMaxFileBytes.
std::string text_of_docx(std::string_view bytes);

/// The text of a PDF file in reading order, by poppler's `pdftotext`: the one on PATH, or else the one that
/// was installed with our libraries. It runs as a process of its own, so no file can harm ours.
///
/// Throws an Error that reads on from the file's name: `unsupported` without that program, and `invalid` if
/// the file is damaged, locked, has no text or too much, or takes too long.
std::string text_of_pdf(std::string_view bytes, std::chrono::seconds time_limit = std::chrono::seconds(30));

}  // namespace reprise::documents
