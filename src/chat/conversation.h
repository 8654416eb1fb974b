#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/document_span.h"
#include "chat/tools/call.h"
#include "model/vision/image.h"

/// The API-independent form of a conversation. Requests of every chat API are parsed into it.
namespace reprise::chat {

inline constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";
inline constexpr std::string_view kBlankLine = "\n\n";

enum class Role : uint8_t { system, user, assistant, tool };

constexpr std::string_view name(Role role) {
    if (role == Role::system) return "system";
    if (role == Role::user) return "user";
    return role == Role::assistant ? "assistant" : "tool";
}

/// A document in a prompt, whose prefix is worth caching because more questions about it will follow.
struct PromptDocument {
    std::string id;  ///< Empty if it is not stored.
    std::string text;
    std::string name;  ///< What the user calls it. It may be empty.

    /// The hash by which the cache identifies a document that has no id.
    [[nodiscard]] std::optional<Key> digest() const {
        return id.empty() ? std::optional(digest_of_text(text)) : std::nullopt;
    }
};

struct Part {
    std::string text;
    std::string document_id;  ///< Set if this text is a stored document.
    /// A `cache_control` breakpoint: later requests should share the prompt up to the end of this part.
    bool is_breakpoint = false;
    /// If set, `text` is only a placeholder for the template, and the model gets this image.
    model::ImageRef image;

    /// Present if this is a document, or the last part of one. It may be empty.
    std::optional<std::string> document_name;
};

struct Message {
    Role role = Role::user;
    std::vector<Part> parts;  ///< Adjacent texts are joined by a newline.

    // Only in an assistant's message.
    std::string reasoning;
    std::vector<tools::ToolCall> calls;

    // Only in a tool result. Either may be empty.
    std::string call_id;
    std::string tool_name;
};

enum class Ending : uint8_t {
    new_turn,  ///< The template's generation prompt.
    /// Assistant prefill: the model continues the last message, which is an assistant's without calls.
    prefill,
    none,
};

struct Conversation {
    std::vector<Message> messages;  ///< Not empty.
    std::vector<tools::Tool> tools;
    std::vector<PromptDocument> documents;         ///< They come before all other text.
    std::map<std::string, std::string> variables;  ///< For the template. Each value is JSON text.
    Ending ending = Ending::new_turn;
};

}  // namespace reprise::chat
