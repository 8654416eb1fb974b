#pragma once

#include <string>

#include "app/request_log.h"
#include "server/http/json.h"

namespace reprise::server {

/// The members `totals`, `timeline` and `requests` of GET /cache, which need no model.
Json request_log_json(disk::RequestLog& request_log, const std::string& tenant);

}  // namespace reprise::server
