#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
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

    /// Whether `text` is the name of a tool that is loaded here. See Conversation::deferred_tools.
    bool loads_tool = false;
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

    std::string speaker;  ///< The name of the user who wrote it. It may be empty.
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

    /// The names of those tools that are not listed with the others. Each is defined where a part first loads
    /// it, so loading one leaves the prefix as it was.
    std::set<std::string> deferred_tools;

    /// Whether the client gets answers with their reasoning in the content, and so sends them back that way.
    bool has_inline_reasoning = false;

    /// The tools that are not deferred, or else all, since a model needs some tool to load the others.
    [[nodiscard]] std::vector<tools::Tool> listed_tools() const {
        std::vector<tools::Tool> listed = tools;
        std::erase_if(listed, [&](const tools::Tool& tool) { return deferred_tools.contains(tool.name); });
        return listed.empty() ? tools : listed;
    }
};

}  // namespace reprise::chat
