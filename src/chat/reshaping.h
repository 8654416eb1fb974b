#pragma once

#include <string_view>
#include <vector>

#include "chat/capabilities.h"
#include "chat/tools/format.h"
#include "chat/turn.h"

/// Changes to a list of turns, which is never empty. What becomes of a turn does not depend on later ones, so
/// a conversation that grows keeps its prefix.
namespace reprise::chat {

/// Appends `more`, after `separator` unless either text is empty.
void join(jinja::Text& text, std::string_view separator, const jinja::Text& more);

/// Puts `text` at the start of the leading system turn, or of the first user's. Adds that turn if need be.
void open_with(std::vector<TemplateMessage>& turns, Role role, const jinja::Text& text);

/// Splits calls that the template takes only one at a time, and writes out calls and results that it would
/// not print.
void place_calls(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
                 const tools::Format& format, bool has_tools);

/// Merges and relabels turns until the template takes their order of roles.
void fit_roles(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities);

}  // namespace reprise::chat
