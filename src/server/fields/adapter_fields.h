#pragma once

#include "scheduler/request.h"
#include "server/http/json.h"

namespace reprise::server {

/// Reads a list such as [{"id": 0, "scale": 0.5}], or none. Whether the ids exist is the scheduler's to say.
scheduler::LoraScales read_scales(const Field& list);

Json scales_json(const scheduler::LoraScales& scales);

}  // namespace reprise::server
