#pragma once

#include <functional>

#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// What a template takes and prints in place. The defaults are those of one that takes anything.
///
/// They are learnt once, and not from each request, so that a turn is printed the same way whatever follows.
struct TemplateCapabilities {
    bool takes_system = true;
    bool takes_several_systems = true;
    bool takes_later_system = true;
    bool takes_several_users = true;       ///< One after another.
    bool takes_several_assistants = true;  ///< Likewise.
    bool takes_assistant_first = true;
    bool takes_no_user = true;
    bool takes_results = true;
    bool takes_user_after_result = true;
    bool takes_content_with_calls = true;

    bool moves_system = false;  ///< It prints the system text in the last user's message.

    bool wants_blocks = false;        ///< Content must be a list of `{"type": "text", "text": ...}`.
    bool wants_full_schemas = false;  ///< Every parameter of a tool must have a type and a description.
    bool wants_tool_list = false;     ///< An empty one, in place of none.
    bool wants_functions = false;     ///< The tools as JSON text, in `functions`.
    bool wants_thinking = false;      ///< `enable_thinking`, where the request does not say.
};

/// Prints a script with the variables that these manners call for. Throws Error if the template refuses it.
using Printer = std::function<jinja::Text(const TemplateInput&, const TemplateCapabilities&)>;

/// Prints some short conversations, and sees what becomes of them.
TemplateCapabilities learn_capabilities(const Printer& print, const tools::Format& format);

}  // namespace reprise::chat
