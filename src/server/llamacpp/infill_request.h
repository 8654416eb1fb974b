#pragma once

#include "app/generation_request.h"
#include "app/loaded_model.h"
#include "server/http/json.h"

namespace reprise::server {

/// Reads the body of /infill.
app::GenerationRequest read_infill(const Field& body, const app::LoadedModel& loaded);

}  // namespace reprise::server
