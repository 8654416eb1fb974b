#pragma once

#include "api/backend.h"
#include "api/json.h"
#include "api/order.h"

namespace reprise::api {

/// Reads the body of /infill.
Order read_infill_order(const Field& body, const Backend& backend);

}  // namespace reprise::api
