#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/key.h"
#include "chat/conversation.h"
#include "model/vocabulary/markers.h"

namespace reprise::chat {

class ChatTemplate;

/// The extent of a text that other prompts will share as a prefix. It is in bytes in a Rendering, and in
/// tokens in a Prompt.
struct DocumentEnd {
    std::string id;  ///< Empty unless it is a stored document.
    size_t end = 0;
    size_t begin = 0;
    std::optional<Key> digest;  ///< Set for a document that is not stored.

    bool operator==(const DocumentEnd&) const = default;
};

/// An image, and the bytes of its placeholder in a Rendering.
struct PlacedImage {
    model::TextRange range;
    model::ImageRef image;
};

/// A rendered prompt, with the places of its parts. Each list is in order of position.
struct Rendering {
    std::string text;

    /// The text that came from the client, except the assistant's. Special tokens written there stay plain
    /// text.
    std::vector<model::TextRange> literals;

    /// The documents, and the client's cache breakpoints in the system prompt. Any that the template did not
    /// render are missing.
    std::vector<DocumentEnd> documents;

    /// The client's other cache breakpoints.
    std::vector<size_t> breakpoints;

    std::vector<PlacedImage> images;

    /// The template's own text between each two messages, and last, between the messages and the answer.
    std::vector<model::TextRange> gaps;

    /// Where the generation prompt starts, if the template has one.
    std::optional<size_t> answer_start;

    /// Where the answer to the user's last message starts, if there are tools or it has taken turns already.
    std::optional<size_t> loop_start;

    /// The start of the assistant's turn that is already in the prompt. If it is unclear where the turn
    /// starts, this is the whole last gap.
    [[nodiscard]] std::string_view opening() const {
        return std::string_view(text).substr(
            answer_start.value_or(gaps.empty() ? text.size() : gaps.back().begin));
    }
};

/// Throws an Error if the template cannot be used, or refuses even a plain form of the conversation.
Rendering render_chat(const ChatTemplate& chat_template, const Conversation& conversation);

/// Renders the documents, separated by blank lines, followed directly by the prompt.
Rendering render_completion(std::string_view prompt, std::span<const PromptDocument> documents);

}  // namespace reprise::chat
