#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/tools/call.h"

namespace reprise::jinja {
class Template;
}

namespace reprise::tools {

struct Syntax;

/// Where a template looks for the reasoning of an assistant's message.
enum class ReasoningField : uint8_t {
    none,               ///< The template renders no reasoning.
    reasoning_content,  ///< The message's field of this name. The next two are fields too.
    reasoning,
    thinking,
    /// The first block of the content: `{"type": "thinking", "thinking": TEXT}`, followed by `text` blocks.
    block,
};

/// How an earlier assistant turn must be passed to a template, so that it renders exactly what the model
/// wrote.
struct Replay {
    ReasoningField reasoning = ReasoningField::none;
    bool arguments_as_text = false;  ///< It takes a call's arguments as JSON text, and not as a dict.
    bool content_as_null = false;    ///< In a message with calls, empty content must be none, not "".
    bool lists_tools = true;         ///< If false, pass it no tools, and use Format::instructions().
    bool several_calls = true;       ///< If false, pass each call in a message of its own.
    bool prints_calls = true;        ///< If false, add Format::calls_text() to the content.
};

/// A model's format for reasoning and tool calls. It is immutable and thread-safe, and copies are cheap.
class Format {
public:
    /// Infers the format by rendering a few conversations. `source` is the template's text. Never throws.
    static Format of(const jinja::Template& chat_template, std::string_view source);

    /// Generic calls, and no reasoning.
    static Format generic();

    /// Whether the template renders no calls that can be parsed back. If so, pass it no tools, calls or
    /// results, and put the generic texts below in plain messages. It may still support reasoning.
    [[nodiscard]] bool is_generic() const;

    /// The markers that must appear in the generated text, even if they are control tokens. Some of them may
    /// not be tokens at all.
    [[nodiscard]] std::vector<std::string> markers() const;

    [[nodiscard]] const Replay& replay() const;

    /// A list of the tools and how to call them, for the system message of a template that does not list
    /// tools.
    [[nodiscard]] std::string instructions(std::span<const Tool> tools) const;

    /// The calls as the model writes them, for a template that does not render calls. If `follows_content`,
    /// the text begins with the white space that separates them from the content.
    [[nodiscard]] std::string calls_text(std::span<const ToolCall> calls, bool follows_content) const;

    /// An id of the form that the template wants, for the call that has `index` calls before it in the
    /// conversation. It is random, unless the form is made of the name and the index.
    [[nodiscard]] std::string new_id(std::string_view name, size_t index) const;

    /// The id to pass to the template for a client's call id: the same id, or a derived one if the template
    /// would reject it. Equal ids give equal results, so a call and its result stay paired.
    [[nodiscard]] std::string replayed_id(std::string_view id) const;

    /// Whether the content of a turn follows a marker of its own, as its calls do.
    [[nodiscard]] bool marks_content() const;

    /// The markers before and after a text that precedes calls, if it has a channel of its own, as in
    /// gpt-oss.
    [[nodiscard]] std::optional<std::pair<std::string, std::string>> preamble_markers() const;

    /// Whether ids are made of the tool's name and the call's index.
    [[nodiscard]] bool has_indexed_ids() const;

    /// For use inside chat/tools only.
    [[nodiscard]] const Syntax& syntax() const { return *syntax_; }

private:
    explicit Format(Syntax syntax);

    std::shared_ptr<const Syntax> syntax_;
};

/// A call in the generic format. Separate it from the preceding content or call by one newline.
std::string generic_call_text(const ToolCall& call);

/// A tool result in the generic format, to be put in a user message.
std::string generic_result_text(std::string_view name, std::string_view content);

}  // namespace reprise::tools
