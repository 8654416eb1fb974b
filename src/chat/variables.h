#pragma once

#include <ctime>

#include "chat/capabilities.h"
#include "chat/jinja/value.h"
#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// Adds the date of `now` as `date_string` and `datetime`, as `llama-server` does.
void add_date(jinja::Dict& variables, std::time_t now);

/// Adds the variables that transformers passes to a chat template, and those of the input.
void add_variables(jinja::Dict& variables, const TemplateInput& input,
                   const TemplateCapabilities& capabilities, const tools::Replay& replay);

}  // namespace reprise::chat
