#pragma once

#include <memory>

#include "server/dialect.h"
#include "server/openai/responses_request.h"
#include "server/openai/stored_responses.h"

namespace reprise::server {

/// OpenAI's Responses API, for a request with one answer, which `record` stores. A response repeats some
/// members of the request's `body`. `loaded` must outlive the result.
std::unique_ptr<Dialect> make_responses_dialect(ChatGeneration generation, ResponsesTools tools,
                                                ResponseRecord record, const Json& body,
                                                const HttpRequest& http, const app::LoadedModel& loaded);

}  // namespace reprise::server
