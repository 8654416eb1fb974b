#pragma once

#include <span>
#include <vector>

#include "chat/template.h"
#include "chat/tools/call.h"

namespace reprise::chat {

/// The tools as the template is to get them, so that it neither fails on a schema nor hides a part of one.
/// Each is tried alone, and stays as it is if the template prints it well.
std::vector<tools::Tool> shown_tools(const ChatTemplate& chat_template, std::span<const tools::Tool> tools);

}  // namespace reprise::chat
