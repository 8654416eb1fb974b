#pragma once

#include <exception>
#include <string_view>

#include "api/http.h"

namespace reprise::api {

/// `{"error": {"code", "message", "type"}}`, as OpenAI's clients and `llama-server`'s expect it.
HttpResponse error_response(int status, std::string_view message);

/// The same, with the status that an Error's fault calls for. A failure of ours is also logged.
HttpResponse error_response(const std::exception& failure);

}  // namespace reprise::api
