#pragma once

#include <chrono>
#include <string>
#include <string_view>

// The extractors behind decode_text(), which puts the file's name before their error messages.
namespace reprise::documents {

/// Whether a text starts like a whole HTML page.
bool opens_as_html(std::string_view text);

/// The encoding that a page's first bytes declare, in lower case, or an empty string.
std::string declared_encoding(std::string_view page);

/// The text that a browser would show of `page`, which is UTF-8: a line for each block, a blank line around
/// paragraphs, and a tab between cells. It accepts any input.
std::string text_of_html(std::string_view page);

/// The text of a Word file with its tracked changes accepted, followed by its footnotes and endnotes: a line
/// for each paragraph, and a tab between cells. Throws an `invalid` Error if the ZIP archive `bytes` is
/// something else, is damaged, or unpacks to more than kMaxFileBytes.
std::string text_of_docx(std::string_view bytes);

/// The text of a PDF file in reading order, from poppler's `pdftotext`: the one on PATH, or else the one that
/// was installed with our libraries. It runs in a child process, so a malformed file cannot crash ours.
///
/// Throws an `unsupported` Error without that program, and an `invalid` one if the file is damaged, is
/// encrypted, has no text or too much, or takes too long.
std::string text_of_pdf(std::string_view bytes, std::chrono::seconds time_limit = std::chrono::seconds(30));

}  // namespace reprise::documents
