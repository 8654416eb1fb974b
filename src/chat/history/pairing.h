#pragma once

#include <vector>

#include "chat/capabilities.h"
#include "chat/template_input.h"
#include "chat/tools/format.h"

namespace reprise::chat {

/// Most templates tie a result to its call only by position, and clients reorder, repeat and trim both.
/// Afterwards each turn with calls is directly followed by one result for each, in the order of the calls,
/// and each call has an id of its own, in the form that the template wants.
///
/// A call without a result gets a note as one, unless it ends the conversation and `wants_answer` is false.
/// A result without a call becomes a user's text that says what it is.
void pair_results(std::vector<TemplateMessage>& turns, const TemplateCapabilities& capabilities,
                  const tools::Format& format, bool wants_answer);

/// A user's turn that holds a result as plain text.
TemplateMessage result_written_out(const TemplateMessage& result);

}  // namespace reprise::chat
