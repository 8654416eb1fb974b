#pragma once

#include <string>
#include <string_view>

#include "documents/document.h"
#include "documents/extract/text.h"

namespace reprise::documents {

/// Gives `document` the text and the pages of a file, and keeps the file as its original. Throws as extract()
/// does, and then leaves `document` as it was.
void read_original(Document& document, std::string bytes, std::string_view name, const FileHints& hints);

/// The bytes of the original, or of the text if there is none. `document` must have been fetched with it.
std::string take_original(Document document);

}  // namespace reprise::documents
