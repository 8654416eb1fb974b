#pragma once

#include <string_view>

#include "server/http/json.h"

namespace reprise::server {

/// Parses a request's body in time and memory that are linear in its size. Throws an `invalid` Error that
/// says where it is not JSON, or which limit it passes.
Json read_json(std::string_view body);

}  // namespace reprise::server
