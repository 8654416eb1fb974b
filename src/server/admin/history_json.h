#pragma once

#include <string>

#include "server/http/json.h"
#include "cache/disk/request_log.h"

namespace reprise::api {

/// The members `totals`, `timeline` and `requests` of GET /cache, which need no model.
Json history_json(store::History& history, const std::string& tenant);

}  // namespace reprise::api
