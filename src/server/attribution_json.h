#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "server/fields/source_fields.h"
#include "server/http/json.h"

/// The members in which all chat APIs tell of an answer's sources.
namespace reprise::server {

/// Adds the member `search` to `reply`, if there was a search.
void add_search(Json& reply, const Attribution& attribution);

/// The list `citations`, for a message whose text is `answer`.
Json citations_json(const Attribution& attribution, std::string_view answer);

/// The id of a stored source, or else its name.
const std::string& id_or_name(const app::Source& source);

/// The offset in code points of the byte at `offset`.
size_t code_point_at(std::string_view text, size_t offset);

}  // namespace reprise::server
