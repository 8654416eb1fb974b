#pragma once

#include <cstdint>
#include <exception>
#include <string_view>

#include "server/http/http.h"
#include "base/error.h"

namespace reprise::api {

/// An Error with an HTTP status of its own.
class Refusal : public Error {
public:
    Refusal(int status, const std::string& message) : Error(Fault::invalid, message), status_(status) {}
    [[nodiscard]] int status() const { return status_; }

private:
    int status_;
};

/// Whose clients are to recognise an error.
enum class Wording : uint8_t { openai, responses, anthropic };

Wording wording_for(const HttpRequest& request);

/// `{"error": {"code", "message", "type"}}`, which is what all have in common.
HttpResponse error_response(int status, std::string_view message, Wording wording = Wording::openai);

/// The same, with the status that an Error's fault calls for. A failure of ours is also logged.
HttpResponse error_response(const std::exception& failure, Wording wording = Wording::openai);

}  // namespace reprise::api
