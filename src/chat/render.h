#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/message.h"
#include "engine/chat_template.h"
#include "engine/markers.h"

namespace reprise::chat {

inline constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

/// A prompt as text, which remembers where its parts came from.
struct Rendering {
    std::string text;

    /// The documents, and what anyone but the assistant wrote. A marker spelled there stays text.
    std::vector<engine::TextRange> literals;

    /// For each document, the byte at which it ends.
    std::vector<size_t> document_ends;

    /// What the template put between the texts of two messages, and last, between them and the answer.
    std::vector<engine::TextRange> gaps;
};

/// The conversation, ready for the assistant's answer. The documents open the system message, with a blank
/// line after each that something follows. Throws Error if the template is unknown or would drop a message.
Rendering render_chat(const engine::ChatTemplate& format, std::vector<Message> messages,
                      std::span<const std::string> documents);

/// The documents, with blank lines between them, and directly after them the prompt.
Rendering render_completion(std::string_view prompt, std::span<const std::string> documents);

}  // namespace reprise::chat
