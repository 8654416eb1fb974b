#pragma once

#include <memory>

#include "server/dialect.h"
#include "server/http/http.h"
#include "server/request_context.h"

namespace reprise::server {

/// Runs the dialect's generation on the model that `context` has leased, and cancels it if the client leaves.
/// Whatever can be refused is refused before a stream starts, with a real status.
HttpResponse generate(RequestContext& context, const HttpRequest& http, std::unique_ptr<Dialect> dialect);

}  // namespace reprise::server
