#include "api/errors.h"

#include <nlohmann/json.hpp>

#include "api/json.h"
#include "core/error.h"
#include "core/log.h"

namespace reprise::api {
namespace {

int status_of(Fault fault) {
    switch (fault) {
        case Fault::invalid:
            return 400;
        case Fault::not_found:
            return 404;
        case Fault::unsupported:
            return 501;
        case Fault::unavailable:
            return 503;
        case Fault::internal:
            break;
    }
    return 500;
}

const char* type_of(int status) {
    switch (status) {
        case 404:
            return "not_found_error";
        case 500:
            return "server_error";
        case 501:
            return "not_supported_error";
        case 503:
            return "unavailable_error";
        default:
            return "invalid_request_error";
    }
}

Json describe(int status, std::string_view message) {
    return {{"code", status}, {"message", message}, {"type", type_of(status)}};
}

}  // namespace

HttpResponse error_response(int status, std::string_view message) {
    return {.status = status, .json = to_text({{"error", describe(status, message)}})};
}

HttpResponse error_response(const std::exception& failure) {
    const auto* known = dynamic_cast<const Error*>(&failure);
    const Fault fault = known != nullptr ? known->fault() : Fault::internal;
    if (fault == Fault::internal) log::error("a request failed: {}", failure.what());

    const int status = status_of(fault);
    Json error = describe(status, failure.what());
    if (const auto* overflow = dynamic_cast<const ContextOverflow*>(&failure)) {
        error["type"] = "exceed_context_size_error";
        error["n_prompt_tokens"] = overflow->prompt_tokens();
        error["n_ctx"] = overflow->context_tokens();
    }
    return {.status = status, .json = to_text({{"error", error}})};
}

}  // namespace reprise::api
