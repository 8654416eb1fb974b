#pragma once

#include <vector>

#include "chat/capabilities.h"
#include "chat/template_input.h"
#include "chat/tools/format.h"

/// Rewrites a list of turns, which is never empty, until a template accepts it and prints all of it. What
/// happens to a turn does not depend on later turns, so a conversation that grows keeps its prefix.
namespace reprise::chat {

/// Joins a client's reminders to the result before them, divides parallel calls if the template takes only
/// one per turn, and writes calls and results as plain text if it would not render them. The results must
/// have been paired with their calls.
void fit_calls(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
               const tools::Format& format, bool has_tools);

/// Merges and adds turns, and changes their roles, until the template accepts their order.
void fit_roles(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
               bool lists_tools);

/// Moves the text of a turn with calls to where it will be printed. Call it after turns are merged.
void fit_text_beside_calls(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
                           const tools::Format& format);

/// Makes a template that `skips_tagged_users` take the whole conversation for one tool loop, and so print all
/// of its reasoning. The caller removes the text with `filler_tag` from the prompt.
void hide_later_questions(std::vector<TemplateMessage>& turns, uint32_t filler_tag);

/// Puts `text` at the start of the leading system turn, or of the first user turn. Adds that turn if it is
/// missing.
void prepend_to_first(std::vector<TemplateMessage>& turns, Role role, const jinja::Text& text);

}  // namespace reprise::chat
