#pragma once

#include "server/http/json.h"

namespace reprise::server {

/// Rewrites the `tools` of a Messages request so that any model can use them. A tool that Anthropic defines
/// and the client runs, such as `bash`, gets its schema or is refused. `input_examples` join the description.
void describe_client_tools(Json& body);

}  // namespace reprise::server
