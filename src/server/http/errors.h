#pragma once

#include <cstdint>
#include <exception>
#include <string_view>

#include "base/error.h"
#include "server/http/http.h"

namespace reprise::server {

/// An Error with an HTTP status of its own.
class HttpError : public Error {
public:
    HttpError(int status, const std::string& message) : Error(ErrorKind::invalid, message), status_(status) {}
    [[nodiscard]] int status() const { return status_; }

private:
    int status_;
};

/// The API whose error format a client expects.
enum class ErrorStyle : uint8_t { openai, responses, anthropic, ollama };

/// The request's path must be without the server's prefix.
ErrorStyle error_style_for(const HttpRequest& request);

/// `{"error": {"code", "message", "type"}}`, which all the styles but Ollama's have in common.
HttpResponse error_response(int status, std::string_view message, ErrorStyle style = ErrorStyle::openai);

/// The same, with the status for an Error's kind. An internal error is also logged.
HttpResponse error_response(const std::exception& failure, ErrorStyle style = ErrorStyle::openai);

}  // namespace reprise::server
