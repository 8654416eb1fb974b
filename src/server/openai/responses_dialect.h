#pragma once

#include <memory>

#include "server/dialect.h"
#include "server/openai/responses_request.h"

namespace reprise::server {

/// OpenAI's Responses, for an order of one answer. A response repeats some of its request's `body`.
/// `loaded` must outlive it.
std::unique_ptr<Dialect> make_responses_dialect(ChatGeneration order, ResponsesTools tools, const Json& body,
                                                const app::LoadedModel& loaded);

}  // namespace reprise::server
