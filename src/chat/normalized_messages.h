#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "chat/capabilities.h"
#include "chat/conversation.h"
#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// What a tag stands for.
struct TagSource {
    size_t message = 0;      ///< Its index in the conversation. The tools count as one after the last.
    bool is_literal = true;  ///< A marker spelled there stays text. Only the assistant may write markers.
    bool is_breakpoint = false;

    /// Present for a text that other conversations will start with, and empty unless that is a stored one.
    std::optional<std::string> document_id;
    std::optional<Key> digest;  ///< See PromptDocument::digest.

    model::ImageRef image;  ///< Set if the text only stands for it.
};

/// A conversation in a shape that its template takes.
struct NormalizedMessages {
    std::vector<TemplateMessage> turns;
    std::vector<tools::Tool> tools;  ///< Empty if the system message lists them.
    uint32_t tools_tag = 0;
    std::vector<TagSource> origins{1};  ///< By tag.
};

/// Changes only what the template would refuse, drop or move, and names each of several documents. All else
/// that it does serves the cache: the documents go first, and a client's line that differs from request to
/// request is left out.
NormalizedMessages arrange(const Conversation& conversation, const TemplateCapabilities& capabilities,
                           const tools::Format& format);

}  // namespace reprise::chat
