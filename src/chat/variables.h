#pragma once

#include "calls/format.h"
#include "chat/manners.h"
#include "chat/turn.h"
#include "jinja/value.h"

namespace reprise::chat {

/// Adds what transformers gives a template to `variables`, and the script's own.
void add_variables(jinja::Dict& variables, const Script& script, const Manners& manners,
                   const calls::Replay& replay);

}  // namespace reprise::chat
