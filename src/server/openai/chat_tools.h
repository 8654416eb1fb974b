#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "server/fields/chat_request.h"

namespace reprise::server {

/// Reads a chat completion's `tools` and `tool_choice`, and the older `functions` and `function_call`.
void read_chat_tools(const Field& body, ChatRequest& request);

/// A call is sent in the form in which its tool was declared.
enum class CallForm : uint8_t { function, custom, legacy };

/// By the tool's name. It leaves out the plain functions.
using CallForms = std::map<std::string, CallForm>;

CallForms read_call_forms(const Field& body);

// A model sees a custom tool as a function with one string, `input`. The Responses API has such tools too.

/// The parameters of that function. `format` is the tool's, and may be absent.
Json custom_tool_schema(const Field& format);

/// The string in a call's arguments. It is empty if they were cut short.
Json custom_tool_input(std::string_view arguments);

/// Reads the `mode` of a choice of the type "allowed_tools".
tools::ToolChoice read_allowed_mode(const Field& mode);

}  // namespace reprise::server
