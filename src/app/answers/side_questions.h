#pragma once

#include <span>
#include <string>
#include <vector>

#include "app/answers/grounding.h"

namespace reprise::app {

/// A document or a section as the start of a prompt, in the form that its cached prefix has.
chat::PromptDocument as_prefix(const Excerpt& section);

/// Puts the conversation's last question to each of `sections` alone, in one batch, and returns their short
/// answers. One that has no room for the question gives an empty answer. Adds the cost to `usage`.
std::vector<std::string> ask_sections(std::span<const Excerpt> sections,
                                      const chat::Conversation& conversation, const GroundingContext& context,
                                      Grounding::Usage& usage);

}  // namespace reprise::app
