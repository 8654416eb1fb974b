#pragma once

#include "server/fields/chat_request.h"

/// Settings that a provider's own models were trained on. Any other model has to be told in words, so each of
/// these adds a sentence to the system prompt. Call them once the messages are read. The fields may be
/// absent.
namespace reprise::server {

void read_verbosity(const Field& verbosity, ChatRequest& request);

/// Only the total is told. What remains changes with each turn, and would make each a cache miss.
void read_task_budget(const Field& budget, ChatRequest& request);

}  // namespace reprise::server
