#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/answer.h"
#include "api/backend.h"
#include "api/dialect.h"
#include "api/http.h"
#include "api/json.h"
#include "api/order.h"
#include "chat/prompt.h"
#include "scheduler/request.h"

/// The steps that all routes that generate have in common.
namespace reprise::api {

/// The most answers that one request may ask for.
inline constexpr size_t kMaxAnswers = 128;

/// The documents that a request names, in its order.
struct Attachments {
    std::vector<std::string> ids;
    std::vector<std::string> texts;
};

/// Reads the field `document`. An unknown id is a `not_found` Error.
Attachments read_attachments(const Field& body, const Backend& backend, const std::string& tenant);

/// Reads the fields that say how to generate. The result lacks a prompt.
scheduler::Request read_settings(const Field& body, const Backend& backend);

/// Reads how many answers each of `prompts` gets, and how they are sent.
Order read_order(const Field& body, std::vector<scheduler::Request> prompts);

/// Reads the order of a route that continues the texts in `prompt`.
Order read_completion_order(const Field& body, const Backend& backend, const std::string& tenant);

/// Gives `request` the prompt that was made with `attachments`.
void set_prompt(scheduler::Request& request, chat::Prompt prompt, const Attachments& attachments);

/// Runs the dialect's order for the client of `http`, and cancels it if the client leaves. What can be
/// refused is refused before a stream starts, with a real status.
HttpResponse generate(const Backend& backend, const HttpRequest& http, std::unique_ptr<Dialect> dialect);

}  // namespace reprise::api
