#include "server/http/errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <nlohmann/json.hpp>

#include "app/context_limit.h"
#include "app/models/model_manager.h"
#include "base/error.h"
#include "base/log.h"
#include "scheduler/memory_budget.h"
#include "server/http/json.h"

namespace reprise::server {
namespace {

int status_of(ErrorKind fault) {
    switch (fault) {
        case ErrorKind::invalid:
            return 400;
        case ErrorKind::not_found:
            return 404;
        case ErrorKind::unsupported:
            return 501;
        case ErrorKind::unavailable:
            return 503;
        case ErrorKind::internal:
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

Json describe(int status, std::string_view message, ErrorStyle style) {
    const char* type = style == ErrorStyle::anthropic ? anthropic_type_of(status) : type_of(status);
    // The Responses API's codes are names.
    return {{"code", style == ErrorStyle::responses ? Json(type) : Json(status)},
            {"message", message},
            {"type", type}};
}

/// Agents shorten their history only if they see the very form that their usual provider sends.
void describe_overflow(Json& error, const ContextOverflow& overflow, ErrorStyle style) {
    const size_t tokens = overflow.prompt_tokens();
    if (style == ErrorStyle::anthropic) {
        const bool has_documents = dynamic_cast<const app::DocumentOverflow*>(&overflow) != nullptr;
        error["message"] = fmt::format("prompt is too long: {} tokens > {} maximum{}", tokens,
                                       std::min(overflow.context_tokens(), tokens - 1),
                                       has_documents ? app::DocumentOverflow::kAdvice : "");
    } else {
        error["type"] = "exceed_context_size_error";
    }
    if (style == ErrorStyle::responses) error["code"] = "context_length_exceeded";
    error["n_prompt_tokens"] = tokens;
    error["n_ctx"] = overflow.context_tokens();
}

HttpResponse respond(int status, Json error, ErrorStyle style) {
    Json body = {{"error", std::move(style == ErrorStyle::ollama ? error["message"] : error)}};
    if (style == ErrorStyle::anthropic) body["type"] = "error";
    return {.status = status, .json = to_text(body)};
}

}  // namespace

ErrorStyle error_style_for(const HttpRequest& request) {
    if (request.path.starts_with("/api/")) return ErrorStyle::ollama;
    if (request.path.contains("/documents/"))
        return ErrorStyle::openai;  // A document's id may look like any route.
    if (request.path.contains("/messages") || !request.header("anthropic-version").empty())
        return ErrorStyle::anthropic;
    return request.path.contains("/responses") ? ErrorStyle::responses : ErrorStyle::openai;
}

HttpResponse error_response(int status, std::string_view message, ErrorStyle style) {
    return respond(status, describe(status, message, style), style);
}

HttpResponse error_response(const std::exception& failure, ErrorStyle style) {
    if (dynamic_cast<const std::bad_alloc*>(&failure) != nullptr)
        return error_response(scheduler::out_of_memory(), style);
    const auto* known = dynamic_cast<const Error*>(&failure);
    const ErrorKind fault = known != nullptr ? known->kind() : ErrorKind::internal;
    if (fault == ErrorKind::internal) log::error("a request failed: {}", failure.what());

    const auto* refusal = dynamic_cast<const HttpError*>(&failure);
    int status = refusal != nullptr ? refusal->status() : status_of(fault);
    if (style == ErrorStyle::ollama && dynamic_cast<const app::UnknownModel*>(&failure) != nullptr)
        status = 404;
    Json error = describe(status, failure.what(), style);
    if (const auto* overflow = dynamic_cast<const ContextOverflow*>(&failure))
        describe_overflow(error, *overflow, style);
    return respond(status, std::move(error), style);
}

}  // namespace reprise::server
