#pragma once

#include <cstddef>
#include <cstdint>

#include "server/fields/chat_request.h"

/// The fields of /api/chat and /api/generate.
namespace reprise::server::ollama {

enum class ReplyShape : uint8_t {
    chat,      ///< A `message`.
    generate,  ///< A `response`, its `thinking`, and the `context` from which a later request may go on.
    raw,       ///< A `response` that is not parsed.
};

struct Generation {
    ReplyShape shape = ReplyShape::chat;
    ChatGeneration chat;          ///< For a raw reply, only its `generation` is set.
    size_t dropped_messages = 0;  ///< The oldest, for which the context had no room.
};

// For both, `context` must have leased the model.
Generation read_chat(const Field& body, RequestContext& context, const HttpRequest& http);
Generation read_generate(const Field& body, RequestContext& context, const HttpRequest& http);

}  // namespace reprise::server::ollama
