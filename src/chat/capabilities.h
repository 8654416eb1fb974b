#pragma once

#include <functional>
#include <string_view>

#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// Qwen's templates take a user's text in these tags for a tool's result.
inline constexpr std::string_view kResultOpen = "<tool_response>";
inline constexpr std::string_view kResultClose = "</tool_response>";

/// Which conversations a chat template accepts and renders in order. The defaults describe a template that
/// accepts anything.
///
/// They are detected once at load, not for each request, so that a turn is rendered the same way whatever
/// follows it.
struct TemplateCapabilities {
    bool takes_system = true;
    bool takes_several_systems = true;
    bool takes_later_system = true;
    bool takes_several_users = true;       ///< Consecutive user messages.
    bool takes_several_assistants = true;  ///< Consecutive assistant messages.
    bool takes_assistant_first = true;
    bool takes_no_user = true;
    bool takes_empty_answer = true;
    bool takes_calls = true;
    bool takes_content_with_calls = true;  ///< It renders that before the calls.
    bool takes_results = true;
    bool takes_result_without_call = true;  ///< After an assistant's message that has none.
    bool takes_user_after_result = true;
    bool takes_system_after_result = true;

    /// It renders a tool's schema as JSON, and not just the keywords that it knows.
    bool prints_schemas = true;
    bool lists_tools_in_first_turn = false;  ///< It takes that turn for a user's.

    /// It drops the reasoning before a user's message, unless that is between kResultOpen and kResultClose.
    bool skips_tagged_users = false;

    bool moves_system = false;  ///< It renders the system text in the last user message.

    /// It writes a space before a message's text, but none before an image that opens the message.
    bool omits_space_before_image = false;

    bool wants_blocks = false;     ///< Content must be a list of `{"type": "text", "text": ...}`.
    bool wants_tool_list = false;  ///< `tools` must be an empty list, not none.
    bool wants_functions = false;  ///< It needs the tools as JSON text, in `functions`.
    bool wants_thinking = false;   ///< It needs `enable_thinking` set, if the request does not set it.

    /// The same, but taking only plain texts of a user and the assistant in turn, as all templates do.
    [[nodiscard]] TemplateCapabilities plainest() const;
};

/// Renders the input with the variables that these capabilities call for. Throws an Error if the template
/// rejects it.
using Renderer = std::function<jinja::Text(const TemplateInput&, const TemplateCapabilities&)>;

/// Detects the capabilities by rendering a few short conversations.
TemplateCapabilities detect_capabilities(const Renderer& render, const tools::Format& format);

}  // namespace reprise::chat
