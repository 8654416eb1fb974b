#pragma once

#include "scheduler/speculative/options.h"
#include "server/http/json.h"

namespace reprise::server {

/// Applies the fields whose names start with "speculative." to the server's defaults.
scheduler::SpeculativeOptions read_speculation(const Field& body, scheduler::SpeculativeOptions speculation);

/// Some of those fields, as they stand.
Json speculation_json(const scheduler::SpeculativeOptions& speculation);

}  // namespace reprise::server
