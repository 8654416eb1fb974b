#pragma once

#include <functional>
#include <string>

#include "app/search_service.h"
#include "server/http/json.h"

namespace reprise::server {

/// The reply to POST /v1/search with this body.
Json search_json(app::SearchService& service, const std::string& tenant, const Field& body,
                 std::function<bool()> still_wanted);

/// A text to search for. It is refused if it is blank or too long.
std::string read_search_query(const Field& field);

}  // namespace reprise::server
