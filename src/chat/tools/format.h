#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/tools/call.h"

namespace reprise::jinja {
class Template;
}

namespace reprise::tools {

struct Syntax;

/// Where a template looks for the reasoning of an assistant's message.
enum class ReasoningField : uint8_t {
    none,               ///< It prints none.
    reasoning_content,  ///< In the message's field of this name, as are the next two.
    reasoning,
    thinking,
    block,  ///< First in a list of content: `{"type": "thinking", "thinking": TEXT}`, then `text` blocks.
};

/// How a template wants an assistant's turn given back, so that it prints what the model wrote.
struct Replay {
    ReasoningField reasoning = ReasoningField::none;
    bool arguments_as_text = false;  ///< It takes a call's arguments as JSON text, and not as a dict.
    bool content_as_null = false;    ///< Beside calls, it takes none for the content, and not "".
    bool lists_tools = true;         ///< If not, keep them from it and use Format::instructions().
    bool several_calls = true;       ///< If not, give it each call in a message of its own.
    bool prints_calls = true;        ///< If not, add Format::calls_text() to the content.
};

/// How a model writes its reasoning and its calls. It never changes, copies are cheap, and threads may share
/// it.
class Format {
public:
    /// Learns the format by rendering a few conversations. `source` is the template's text. Never throws.
    static Format of(const jinja::Template& chat_template, std::string_view source);

    /// Generic calls, and no reasoning.
    static Format generic();

    /// Whether the template has no calls that we can read. Keep tools, calls and results from it then, and
    /// put the generic texts below in plain messages. It may still have reasoning.
    [[nodiscard]] bool is_generic() const;

    /// The spellings that must show in generated text, even if they are control tokens. Some may be no token.
    [[nodiscard]] std::vector<std::string> markers() const;

    [[nodiscard]] const Replay& replay() const;

    /// For the system message, where the template does not list the tools: that list, and how to call them.
    [[nodiscard]] std::string instructions(std::span<const Tool> tools) const;

    /// The calls as the model writes them, for a template that does not print them. After content, if
    /// `follows_content`, that begins with the white space that parts the two.
    [[nodiscard]] std::string calls_text(std::span<const ToolCall> calls, bool follows_content) const;

    /// An id of the form that the template wants, for the call that has `index` calls before it in the
    /// conversation. It is random, unless the form is made of the name and the index.
    [[nodiscard]] std::string new_id(std::string_view name, size_t index) const;

    /// What to give the template for an id from a client: the id, or if the template would refuse it, one of
    /// its form. Equal ids give equal results, so a call and its result stay paired.
    [[nodiscard]] std::string replayed_id(std::string_view id) const;

    /// For this layer alone.
    [[nodiscard]] const Syntax& syntax() const { return *syntax_; }

private:
    explicit Format(Syntax syntax);

    std::shared_ptr<const Syntax> syntax_;
};

/// A call in the generic format. One line feed parts it from the content or the call before it.
std::string generic_call_text(const ToolCall& call);

/// A tool's result, for a user's message.
std::string generic_result_text(std::string_view name, std::string_view content);

}  // namespace reprise::tools
