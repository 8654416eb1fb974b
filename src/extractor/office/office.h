#pragma once

#include <string>

#include "extractor/office/package.h"
#include "extractor/writer.h"
#include "formats/extraction.h"

// The office formats that are XML in a ZIP archive. pandoc reads them too, but changes what they say: see
// docs/formats.md.
namespace reprise::extractor {

/// With its tracked changes accepted: the headers, the body, the notes, and the footers.
std::string read_docx(const Part& document);

/// The same for OpenDocument.
std::string read_odt(Package& package);

/// Each sheet is a page.
formats::Extraction read_xlsx(const Part& workbook);

/// Each slide is a page, with its speaker's notes.
formats::Extraction read_pptx(const Part& presentation);

/// What a `vertAlign` of Word or Excel means.
inline Style::Script script_of(Node alignment) {
    if (attribute(alignment, "val") == "superscript") return Style::Script::raised;
    return attribute(alignment, "val") == "subscript" ? Style::Script::lowered : Style::Script::normal;
}

/// The text of the shapes, tables, charts and diagrams at and below `node`, which is DrawingML in `part`.
void write_drawing(const Part& part, Node node, Writer& out);

}  // namespace reprise::extractor
