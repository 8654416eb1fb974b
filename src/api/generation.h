#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/answer.h"
#include "api/backend.h"
#include "api/dialect.h"
#include "api/http.h"
#include "api/json.h"
#include "chat/prompt.h"
#include "scheduler/request.h"

/// The steps that all routes that generate have in common.
namespace reprise::api {

/// The documents that a request names, in its order.
struct Attachments {
    std::vector<std::string> ids;
    std::vector<std::string> texts;
};

/// Reads the field `document`. An unknown id is a `not_found` Error.
Attachments read_attachments(const Field& body, const Backend& backend, const std::string& tenant);

/// Reads the fields that say how to generate. The result lacks a prompt.
scheduler::Request read_settings(const Field& body, const Defaults& defaults);

/// Reads an id that is in the vocabulary.
Token read_token(const Field& field, const engine::Vocabulary& vocabulary);

/// Gives `request` the prompt that was made with `attachments`.
void set_prompt(scheduler::Request& request, chat::Prompt prompt, const Attachments& attachments);

/// Runs a request for the client of `http`, and cancels it if the client leaves. What can be refused is
/// refused before a stream starts, with a real status.
HttpResponse generate(const Backend& backend, const HttpRequest& http, scheduler::Request request,
                      bool stream, std::unique_ptr<Dialect> dialect);

}  // namespace reprise::api
