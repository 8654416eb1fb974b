#pragma once

#include "documents/search/vector_stores.h"
#include "server/http/json.h"

namespace reprise::server {

/// Reads one of OpenAI's comparison or compound filters. A file that lacks the key passes only `ne` and
/// `nin`.
documents::AttributeFilter read_attribute_filter(const Field& filter);

/// Refuses all but a string of a few words, a number and a boolean.
void require_attribute_value(const Field& value);

}  // namespace reprise::server
