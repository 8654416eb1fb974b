#pragma once

#include "server/http/json.h"
#include "scheduler/speculative/options.h"

namespace reprise::api {

/// Applies the fields whose names start with "speculative." to the server's defaults.
scheduler::Speculation read_speculation(const Field& body, scheduler::Speculation speculation);

/// Some of those fields, as they stand.
Json speculation_json(const scheduler::Speculation& speculation);

}  // namespace reprise::api
