#pragma once

#include <string_view>

#include "chat/prompt.h"
#include "chat/reply.h"
#include "chat/tools/format.h"
#include "model/vocabulary/vocabulary.h"
#include "scheduler/request.h"

// What a request to the scheduler needs to know of its prompt and its chat template.
namespace reprise::app {

/// Those that come before the messages, and those in them.
size_t count_documents(const chat::Conversation& conversation);

void set_prompt(scheduler::Request& request, chat::Prompt prompt);

/// Keeps the special tokens that mark reasoning and tool calls in the answer's text, so that it can be
/// parsed.
void preserve_markers(scheduler::Request& request, const tools::Format& format,
                      const model::Vocabulary& vocabulary);

/// Tells the request's reasoning budget how the model marks its reasoning. `opening` is the Rendering's.
void mark_reasoning(scheduler::Request& request, const tools::Format& format, std::string_view opening);

/// For a request that has not asked for reasoning, but needs a call or JSON within its token limit: reasoning
/// that the model starts by itself gets half of that limit, unless it has a budget. Call it after
/// mark_reasoning().
void leave_room_for_answer(scheduler::Request& request, const tools::TurnOptions& turn_options);

/// Makes the request's stop strings match only the answer's content. Call it once `form` is otherwise
/// complete.
void stop_in_content(scheduler::Request& request, chat::ReplyOptions& form);

}  // namespace reprise::app
