#pragma once

#include <optional>
#include <string_view>

#include "server/http/http.h"

/// What Ollama's clients ask outside its ten routes.
namespace reprise::server::ollama {

/// Whether a request for `/` comes from one of Ollama's clients, which wants the greeting and not the page.
bool wants_greeting(const HttpRequest& request);

HttpResponse greeting();

/// A 501 that says what to do instead, if `path` is a route of Ollama's that is not served.
std::optional<HttpResponse> refuse_unserved(std::string_view path);

}  // namespace reprise::server::ollama
