#pragma once

#include <string_view>

#include "server/openai/responses_request.h"

/// The fields of a Responses request other than its items and tools.
namespace reprise::server {

/// Reads `tool_choice`, and the tool `file_search`, which runs before each answer that the choice allows it
/// for.
void read_responses_choice(const Field& body, const ResponsesTools& tools, ChatRequest& request);

/// Applies the fields that act on the conversation as a whole, such as `truncation`, and refuses those that
/// need OpenAI's servers. Call it once the request is read.
void read_responses_options(const Field& body, const app::LoadedModel& loaded, ChatRequest& request);

/// Reads `top_logprobs`, and what `include` says of logprobs.
void read_responses_logprobs(const Field& body, scheduler::Request& settings);

/// Whether the request's `include` lists `part`.
bool includes(const Field& body, std::string_view part);

}  // namespace reprise::server
