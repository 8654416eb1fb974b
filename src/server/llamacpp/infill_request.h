#pragma once

#include "server/backend.h"
#include "server/http/json.h"
#include "app/generation_request.h"

namespace reprise::api {

/// Reads the body of /infill.
Order read_infill_order(const Field& body, const Backend& backend);

}  // namespace reprise::api
