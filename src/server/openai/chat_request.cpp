#include "server/fields/chat_request.h"

namespace reprise::server {
namespace {

chat::Part read_part(const Field& part, ChatRequest& request) {
    const std::string_view type = part["type"].string();
    if (type == "text" || type == "refusal") return {.text = part[type].string()};
    if (type == "image_url") return request.image(part[type].is_string() ? part[type] : part[type]["url"]);
    if (type != "file") ChatRequest::refuse_content(part["type"], R"("text", "image_url" or "file")");
    const Field file = part["file"];
    return file["file_data"] ? request.inline_file(file["file_data"], file["filename"], file["media_type"])
                             : request.stored_file(file["file_id"]);
}

tools::ToolCall read_call(const Field& call) {
    const Field function = call["function"];
    tools::ToolCall made{.id = call["id"].string_or(""), .name = function["name"].string()};
    if (const Field arguments = function["arguments"])
        made.arguments = arguments.is_string() ? arguments.string() : arguments.json();
    return made;
}

void read_message(const Field& field, ChatRequest& request) {
    chat::Message& message = request.add_message(read_role(field["role"]));
    const bool is_assistant = message.role == chat::Role::assistant;
    if (is_assistant) {
        message.reasoning =
            field[field["reasoning_content"] ? "reasoning_content" : "reasoning"].string_or("");
        for (const Field& call : field["tool_calls"].elements_if_any())
            message.calls.push_back(read_call(call));
    }
    if (message.role == chat::Role::tool) {
        message.call_id = field["tool_call_id"].string_or("");
        message.tool_name = field["name"].string_or("");
    }
    const Field content = field["content"];
    if (content.is_string()) {
        message.parts.push_back({.text = content.string()});
    } else if (content.is_array()) {
        for (const Field& part : content.elements()) {
            message.parts.push_back(read_part(part, request));
            message.parts.back().is_breakpoint = static_cast<bool>(part["cache_control"]);
        }
    } else if (content || !is_assistant) {
        content.refuse("must be a string, or an array of parts");
    }
}

void read_tools(const Field& body, ChatRequest& request) {
    for (const Field& tool : body["tools"].elements_if_any()) {
        // Other kinds run at the provider, and nothing here could run them.
        if (tool["type"].string_or("function") != "function") continue;
        const Field function = tool["function"];
        request.add_tool(function["name"].string(), function["name"], function["description"],
                         function["parameters"], function["strict"] ? function["strict"] : tool["strict"]);
    }
    if (const Field choice = body["tool_choice"]; choice.is_string()) {
        request.choose_tools(read_choice(choice), choice);
    } else if (choice) {
        request.force_tool(choice["function"]["name"].string(), choice);
    }
    request.allow_several_calls(body["parallel_tool_calls"].boolean_or(true));
}

}  // namespace

void read_openai_chat(const Field& body, ChatRequest& request) {
    for (const Field& message : body["messages"].elements()) read_message(message, request);
    request.end(body["messages"]);
    read_tools(body, request);
    request.read_answer_format(body["response_format"]);
    request.read_effort(body["reasoning_effort"]);
}

}  // namespace reprise::server
