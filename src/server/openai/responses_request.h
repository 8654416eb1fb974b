#pragma once

#include <map>
#include <string>

#include "server/fields/chat_request.h"

namespace reprise::server {

/// A tool as the Responses API knows it. The model sees plain functions alone.
struct ResponsesTool {
    std::string name;
    std::string group;       ///< Its namespace, if it is in one.
    bool is_custom = false;  ///< It takes one text, which the model gives as the argument `input`.
    bool is_search = false;  ///< It is the client's `tool_search`.
};

/// By the names that the model sees.
using ResponsesTools = std::map<std::string, ResponsesTool>;

/// `earlier` is an array of the stored items that come before those of `input`.
ResponsesTools read_responses_input(const Field& body, const Field& earlier, ChatRequest& request);

}  // namespace reprise::server
