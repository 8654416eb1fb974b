#pragma once

#include "server/http/json.h"
#include "scheduler/request.h"

namespace reprise::api {

/// Reads a list such as [{"id": 0, "scale": 0.5}], or none. Whether the ids exist is the scheduler's to say.
scheduler::Scales read_scales(const Field& list);

Json scales_json(const scheduler::Scales& scales);

}  // namespace reprise::api
