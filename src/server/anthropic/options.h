#pragma once

#include "server/fields/chat_request.h"

namespace reprise::server {

/// Applies the fields of a Messages request that act on its conversation as a whole, such as
/// `context_management`, and refuses those that need Anthropic's servers. Call it once the request is read.
void read_anthropic_options(const Field& body, ChatRequest& request);

}  // namespace reprise::server
