#pragma once

#include <cstddef>

#include "documents/document.h"
#include "documents/extract/text.h"
#include "server/http/json.h"

// A whole document as JSON, with its original: the body of `?action=export` and `?action=import`, and a line
// of `doc export`. This is the user's data: later versions must still read it.
namespace reprise::server {

/// Room for the largest original in base64, beside its text.
inline constexpr size_t kMaxExportBytes = 3 * documents::kMaxFileBytes;

/// `document` must have its original.
Json export_json(const documents::Document& document);

/// Throws an `invalid` Error if a field is wrong, or if the text or the original does not match its hash.
documents::Document read_export(const Field& json);

/// The offsets, in code points, at which the document's pages start.
Json page_starts_json(const documents::Document& document);

/// The inverse of page_starts_json(). An absent field gives none.
std::vector<size_t> read_page_starts(const Field& field, std::string_view text);

}  // namespace reprise::server
