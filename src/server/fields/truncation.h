#pragma once

#include <cstddef>
#include <optional>

#include "app/loaded_model.h"
#include "server/fields/chat_request.h"

namespace reprise::server {

/// Drops the oldest turns of a conversation that leaves too little room for an answer of `max_tokens`, and
/// returns the number of messages that went. The leading system messages and the newest turn always stay, so
/// the rest may still overflow. Call it once the request has been read.
///
/// About half of the history goes at a time, at a place that depends only on the messages before it. So the
/// next turns are cut at the same place, and find their prefix in the cache.
size_t drop_old_turns(ChatRequest& request, const app::LoadedModel& loaded, std::optional<size_t> max_tokens);

}  // namespace reprise::server
