#pragma once

#include <string>

#include "app/request_log.h"
#include "cache/disk/maintenance.h"
#include "cache/disk/weight_folder.h"
#include "server/http/json.h"

// The objects of the /cache routes that need no model. The commands print them too, under --json.
namespace reprise::server {

/// The members `totals`, `timeline` and `requests` of GET /cache.
Json request_log_json(app::RequestLog& request_log, const std::string& tenant);

Json verify_json(const disk::VerifyReport& findings);
Json weights_json(const disk::WeightUsage& usage);
Json cleared_json();

}  // namespace reprise::server
