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

/// The one form of a conversation. Every API is read into it.
namespace reprise::chat {

inline constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";
inline constexpr std::string_view kBlankLine = "\n\n";

enum class Role : uint8_t { system, user, assistant, tool };

constexpr std::string_view name(Role role) {
    if (role == Role::system) return "system";
    if (role == Role::user) return "user";
    return role == Role::assistant ? "assistant" : "tool";
}

/// A text that will be asked about again.
struct PromptDocument {
    std::string id;  ///< Empty if it is not stored.
    std::string text;
    std::string name;  ///< What the user calls it. It may be empty.

    /// What the cache knows a text without an id by.
    [[nodiscard]] std::optional<Key> digest() const {
        return id.empty() ? std::optional(digest_of_text(text)) : std::nullopt;
    }
};

struct Part {
    std::string text;
    std::string document_id;     ///< Of the stored document whose text this is.
    bool is_breakpoint = false;  ///< The client expects later requests to share all up to its end.
    model::ImageRef image;       ///< If set, the template gets `text` and the model gets this in its place.

    /// Present if this is a document, or the last part of one. It may be empty.
    std::optional<std::string> document_name;
};

struct Message {
    Role role = Role::user;
    std::vector<Part> parts;  ///< Texts that meet are joined by line feeds.

    // An assistant's.
    std::string reasoning;
    std::vector<tools::ToolCall> calls;

    // A tool's. Either may be empty.
    std::string call_id;
    std::string tool_name;
};

enum class Ending : uint8_t {
    new_turn,  ///< The template's generation prompt.
    prefill,   ///< The last message, an assistant's without calls, is left open for the model to go on with.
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
