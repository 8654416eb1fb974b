#pragma once

#include "app/generation_request.h"
#include "server/request_context.h"
#include "server/http/json.h"

namespace reprise::server {

/// Reads the body of /infill.
app::GenerationRequest read_infill_order(const Field& body, const Backend& backend);

}  // namespace reprise::server
