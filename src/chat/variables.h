#pragma once

#include <ctime>

#include "calls/format.h"
#include "chat/manners.h"
#include "chat/turn.h"
#include "jinja/value.h"

namespace reprise::chat {

/// The day of `now` under the names that some templates read it by, as `llama-server` gives it.
void add_date(jinja::Dict& variables, std::time_t now);

/// Adds what transformers gives a template to `variables`, and the script's own.
void add_variables(jinja::Dict& variables, const Script& script, const Manners& manners,
                   const calls::Replay& replay);

}  // namespace reprise::chat
