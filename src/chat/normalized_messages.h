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

/// The part of the request that a tagged range of the rendered text came from.
struct TagSource {
    size_t message = 0;  ///< The message's index. The tools count as one message after the last.
    /// Special tokens written in it stay plain text. This is false only for the assistant's own text.
    bool is_literal = true;
    bool is_breakpoint = false;

    /// Present if the text is a prefix that other conversations will share. It is empty unless the text is a
    /// stored document.
    std::optional<std::string> document_id;
    std::optional<Key> digest;  ///< See PromptDocument::digest.

    model::ImageRef image;  ///< Set if the text is only a placeholder for this image.

    bool is_filler = false;  ///< The text hides a marker from the template, and is no part of the prompt.
};

/// A conversation, rewritten into a form that its chat template accepts.
struct NormalizedMessages {
    std::vector<TemplateMessage> turns;
    std::vector<tools::Tool> tools;  ///< Empty if the system message lists them.
    uint32_t tools_tag = 0;
    std::vector<TagSource> sources{1};  ///< Indexed by tag.
};

/// Rewrites only what the template would reject, drop or move, and adds a name after each of several
/// documents. Its other changes help the prefix cache: documents are put first, and a client's attribution
/// line, which differs in every request, is removed.
NormalizedMessages normalize_messages(const Conversation& conversation,
                                      const TemplateCapabilities& capabilities, const tools::Format& format);

}  // namespace reprise::chat
