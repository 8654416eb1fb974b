#pragma once

#include <ctime>
#include <map>
#include <string>
#include <string_view>

#include "chat/capabilities.h"
#include "chat/jinja/value.h"
#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// Adds the date of `now` as `date_string` and `datetime`, as `llama-server` does.
void add_date(jinja::Dict& variables, std::time_t now);

/// The variables, as JSON texts, that turn reasoning on or off in the template `source`. Most read
/// `enable_thinking`, and the others have a switch, a budget or an effort under another name.
std::map<std::string, std::string> thinking_variables(std::string_view source, bool thinks);

/// The variables that ask a template to keep or to drop the reasoning of earlier turns.
std::map<std::string, std::string> preserving_variables(bool preserves);

/// Whether `variables` ask to keep it.
bool preserves_reasoning(const std::map<std::string, std::string>& variables);

/// Adds the variables that transformers passes to a chat template, and those of the input.
void add_variables(jinja::Dict& variables, const TemplateInput& input,
                   const TemplateCapabilities& capabilities, const tools::Replay& replay);

}  // namespace reprise::chat
