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

/// Where a text that other prompts will start with ends: a byte of a Rendering, or a token of a Prompt.
struct DocumentEnd {
    std::string id;  ///< Empty unless it is a stored document.
    size_t end = 0;
    size_t begin = 0;
    std::optional<Key> digest;  ///< Of a document that is not stored.

    bool operator==(const DocumentEnd&) const = default;
};

/// An image, and the bytes of a Rendering that stand for it.
struct PlacedImage {
    model::TextRange range;
    model::ImageRef image;
};

/// A prompt as text, which remembers where its parts came from. Each list is in order.
struct Rendering {
    std::string text;

    /// All that came from the client, but for what the assistant said. A marker spelled there stays text.
    std::vector<model::TextRange> literals;

    /// The documents, and the client's breakpoints in the system prompt. One that is not printed is missing.
    std::vector<DocumentEnd> documents;

    /// The client's other breakpoints.
    std::vector<size_t> breakpoints;

    std::vector<PlacedImage> images;

    /// What the template put between the texts of two messages, and last, between them and the answer.
    std::vector<model::TextRange> gaps;

    /// Where the generation prompt starts, if the template has one.
    std::optional<size_t> answer_start;

    /// What the prompt holds of the assistant's turn. If it is unclear where that starts, all of the last
    /// gap.
    [[nodiscard]] std::string_view opening() const {
        return std::string_view(text).substr(
            answer_start.value_or(gaps.empty() ? text.size() : gaps.back().begin));
    }
};

/// Throws an Error if the template cannot be used, or refuses the conversation.
Rendering render_chat(const ChatTemplate& chat_template, const Conversation& conversation);

/// The documents, with blank lines between them, and directly after them the prompt.
Rendering render_completion(std::string_view prompt, std::span<const PromptDocument> documents);

}  // namespace reprise::chat
