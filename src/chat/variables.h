#pragma once

#include <ctime>

#include "chat/capabilities.h"
#include "chat/jinja/value.h"
#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// The day of `now` under the names that some templates read it by, as `llama-server` gives it.
void add_date(jinja::Dict& variables, std::time_t now);

/// Adds what transformers gives a template to `variables`, and the script's own.
void add_variables(jinja::Dict& variables, const TemplateInput& script,
                   const TemplateCapabilities& capabilities, const tools::Replay& replay);

}  // namespace reprise::chat
