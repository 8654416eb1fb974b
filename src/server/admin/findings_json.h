#pragma once

#include "server/http/json.h"
#include "cache/disk/maintenance.h"

namespace reprise::api {

/// The reply to POST /cache/verify, which needs no model.
Json findings_json(const store::Findings& findings);

}  // namespace reprise::api
