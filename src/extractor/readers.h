#pragma once

#include <string>
#include <string_view>

#include "formats/extraction.h"
#include "formats/format.h"

// A reader for each format. Each gives what the file shows in the program that it is meant for, and throws an
// Error if the file is damaged.
namespace reprise::extractor {

using formats::Extraction;
using formats::refuse;

/// `content` is that of an IdentifiedFile. `encoding` is the user's choice, for the parts of a mail.
Extraction read(formats::Format format, std::string_view content, std::string_view encoding);

/// The text of a file within a file. It is empty if that file is.
std::string read_embedded(std::string_view bytes, const formats::FileHints& hints);

/// `page` is UTF-8. It accepts any input.
std::string read_html(std::string_view page);

/// The main headers, the body and the attachments.
std::string read_mail(std::string_view bytes, std::string_view encoding);

std::string read_rtf(std::string_view bytes);

/// `format` is pandoc's name for it. It writes HTML because its Markdown has no form for most tables.
std::string html_from_pandoc(std::string_view bytes, const std::string& format);

Extraction read_pdf(std::string_view bytes);

/// Appends a page, a slide or a sheet.
void add_page(Extraction& extraction, std::string_view text);

}  // namespace reprise::extractor
