#pragma once

#include <memory>

#include "server/request_context.h"
#include "server/dialect.h"
#include "server/http/http.h"

namespace reprise::server {

/// Runs the dialect's order for the client of `http`, and cancels it if the client leaves. What can be
/// refused is refused before a stream starts, with a real status.
HttpResponse generate(const Backend& backend, const HttpRequest& http, std::unique_ptr<Dialect> dialect);

}  // namespace reprise::server
