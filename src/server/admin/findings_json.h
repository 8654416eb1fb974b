#pragma once

#include "cache/disk/maintenance.h"
#include "server/http/json.h"

namespace reprise::server {

/// The reply to POST /cache/verify, which needs no model.
Json findings_json(const disk::VerifyReport& findings);

}  // namespace reprise::server
