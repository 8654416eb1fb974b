#include <nlohmann/json.hpp>

#include "server/fields/chat_request.h"
#include "server/openai/chat_tools.h"

namespace reprise::server {
namespace {

chat::Part read_part(const Field& part, ChatRequest& request) {
    const std::string_view type = part_type(part);
    if (type == "text" || type == "refusal") return {.text = part[type].string()};
    if (type == "image_url") return request.image(part[type].is_string() ? part[type] : part[type]["url"]);
    if (type != "file") return request.unknown_part(part, R"("text", "image_url" or "file")");
    const Field file = part["file"];
    return file["file_data"] ? request.inline_file(file["file_data"], file["filename"], file["media_type"])
                             : request.stored_file(file["file_id"]);
}

std::string read_call_id(const Field& id) {
    return id.is_number() ? id.json() : id.string_or("");
}

tools::ToolCall read_function_call(const Field& function, const Field& id) {
    if (!function && !id) function["name"].refuse("is missing: give a string");
    return {.id = read_call_id(id),
            .name = function["name"].string_or(""),
            .arguments = read_arguments(function["arguments"])};
}

tools::ToolCall read_call(const Field& call) {
    const Field custom = call["custom"];
    if (!custom) return read_function_call(call["function"], call["id"]);
    return {.id = read_call_id(call["id"]),
            .name = custom["name"].string_or(""),
            .arguments = to_text({{"input", custom["input"].string_or("")}})};
}

/// Libraries that speak several APIs leave reasoning and calls among the parts, in another API's form.
void read_message_part(const Field& part, chat::Message& message, ChatRequest& request) {
    const std::string_view type = message.role == chat::Role::assistant ? part_type(part) : "";
    if (type == "thinking" || type == "reasoning") {
        const Field text = part[part[type] ? type : "text"];
        if (!text.is_array()) message.reasoning += text.string_or("");
        for (const Field& piece : text.is_array() ? text.elements() : std::vector<Field>())
            message.reasoning += piece["text"].string_or("");
    } else if (type != "redacted_thinking" && (type != "tool_use" || message.calls.empty())) {
        message.parts.push_back(read_part(part, request));
        message.parts.back().is_breakpoint = part.is_object() && part["cache_control"];
    }
}

void read_message(const Field& field, ChatRequest& request) {
    const Field role = field["role"];
    chat::Message& message =
        request.add_message(role.string() == "function" ? chat::Role::tool : read_role(role));
    if (message.role == chat::Role::assistant) {
        for (const Field& call : field["tool_calls"].elements_if_any())
            message.calls.push_back(read_call(call));
        if (const Field call = field["function_call"]; call && message.calls.empty())
            message.calls.push_back(read_function_call(call, call["id"]));
    } else if (message.role == chat::Role::tool) {
        message.call_id = read_call_id(field["tool_call_id"]);
        message.tool_name = field["name"].string_or("");
    } else if (message.role == chat::Role::user) {
        message.speaker = field["name"].string_or("");
    }
    request.read_content(field["content"],
                         [&](const Field& part) { read_message_part(part, message, request); });
    if (message.role != chat::Role::assistant) return;
    if (!field["refusal"].is_blank()) message.parts.push_back({.text = field["refusal"].string()});
    for (const char* name : {"reasoning", "reasoning_content"}) {
        if (field[name].is_string() && !field[name].is_blank()) message.reasoning = field[name].string();
    }
}

}  // namespace

void read_openai_chat(const Field& body, ChatRequest& request) {
    for (const Field& message : body["messages"].elements()) read_message(message, request);
    request.end(body["messages"]);
    read_chat_tools(body, request);
    request.read_answer_format(body["response_format"]);
    request.read_effort(body["reasoning_effort"]);
}

}  // namespace reprise::server
