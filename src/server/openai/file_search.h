#pragma once

#include <span>
#include <string_view>

#include "server/fields/source_fields.h"
#include "server/http/json.h"

/// What a response shows of the tool `file_search`.
namespace reprise::server {

/// The output item. It has the results only if the request's `include` asks for them.
Json file_search_call(const FileSearch& search, const Field& body);

/// The annotations of `answer`: one for each file that supports a claim, at the claim's end.
Json file_citations(std::span<const app::Citation> citations, std::string_view answer);

}  // namespace reprise::server
