#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace reprise::documents {

/// The text of a PDF file in reading order, by poppler's `pdftotext`: the one on PATH, or else the one that
/// was installed with our libraries. It runs as a process of its own, so no file can harm ours.
///
/// Throws an Error that reads on from the file's name: `unsupported` without that program, and `invalid` if
/// the file is damaged, locked, has no text or too much, or takes too long.
std::string text_of_pdf(std::string_view bytes, std::chrono::seconds time_limit = std::chrono::seconds(30));

}  // namespace reprise::documents
