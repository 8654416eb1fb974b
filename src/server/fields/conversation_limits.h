#pragma once

#include "app/loaded_model.h"
#include "chat/conversation.h"
#include "server/http/json.h"

namespace reprise::server {

/// Refuses a conversation with more text, parts or JSON values than are ever rendered. `field` is the one
/// that held the messages.
void limit_size(const chat::Conversation& conversation, const Field& field, const app::LoadedModel& loaded);

}  // namespace reprise::server
