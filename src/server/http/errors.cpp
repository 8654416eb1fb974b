#include "server/http/errors.h"

#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>

#include "server/http/json.h"
#include "base/error.h"
#include "base/log.h"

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
        case 401:
            return "authentication_error";
        case 403:
            return "permission_error";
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

const char* anthropic_type_of(int status) {
    if (status == 413) return "request_too_large";
    if (status == 503) return "overloaded_error";
    return status >= 500 ? "api_error" : type_of(status);
}

Json describe(int status, std::string_view message, Wording wording) {
    const char* type = wording == Wording::anthropic ? anthropic_type_of(status) : type_of(status);
    // The Responses API's codes are names.
    return {{"code", wording == Wording::responses ? Json(type) : Json(status)},
            {"message", message},
            {"type", type}};
}

/// Agents shorten their history only if they see the very form that their usual provider sends.
void describe_overflow(Json& error, const ContextOverflow& overflow, Wording wording) {
    const size_t tokens = overflow.prompt_tokens();
    if (wording == Wording::anthropic) {
        error["message"] = std::format("prompt is too long: {} tokens > {} maximum", tokens,
                                       std::min(overflow.context_tokens(), tokens - 1));
    } else {
        error["type"] = "exceed_context_size_error";
    }
    if (wording == Wording::responses) error["code"] = "context_length_exceeded";
    error["n_prompt_tokens"] = tokens;
    error["n_ctx"] = overflow.context_tokens();
}

HttpResponse respond(int status, Json error, Wording wording) {
    Json body = {{"error", std::move(error)}};
    if (wording == Wording::anthropic) body["type"] = "error";
    return {.status = status, .json = to_text(body)};
}

}  // namespace

Wording wording_for(const HttpRequest& request) {
    if (request.path.contains("/documents/")) return Wording::openai;  // An id may look like any route.
    if (request.path.contains("/messages") || !request.header("anthropic-version").empty())
        return Wording::anthropic;
    return request.path.contains("/responses") ? Wording::responses : Wording::openai;
}

HttpResponse error_response(int status, std::string_view message, Wording wording) {
    return respond(status, describe(status, message, wording), wording);
}

HttpResponse error_response(const std::exception& failure, Wording wording) {
    const auto* known = dynamic_cast<const Error*>(&failure);
    const Fault fault = known != nullptr ? known->fault() : Fault::internal;
    if (fault == Fault::internal) log::error("a request failed: {}", failure.what());

    const auto* refusal = dynamic_cast<const Refusal*>(&failure);
    const int status = refusal != nullptr ? refusal->status() : status_of(fault);
    Json error = describe(status, failure.what(), wording);
    if (const auto* overflow = dynamic_cast<const ContextOverflow*>(&failure))
        describe_overflow(error, *overflow, wording);
    return respond(status, std::move(error), wording);
}

}  // namespace reprise::api
