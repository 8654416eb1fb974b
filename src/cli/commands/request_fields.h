#pragma once

#include "cli/flags/options.h"
#include "server/http/json.h"

namespace reprise::cli {

/// The fields that make a server answer a chat as the flags would make a local model. Where no flag was
/// given, the server's own default holds.
server::Json request_fields(const Options& options);

}  // namespace reprise::cli
