#include "server/openai/responses_request.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace reprise::server {
namespace {

/// Clients end some namespaces with a separator of their own.
std::string flat_name(const std::string& group, const std::string& name) {
    return group.empty() || group.ends_with('_') || group.ends_with('.') ? group + name : group + "__" + name;
}

chat::Part read_responses_part(const Field& part, ChatRequest& request) {
    const std::string_view type = part["type"].string();
    if (type == "input_text" || type == "output_text" || type == "text")
        return {.text = part["text"].string()};
    if (type == "refusal") return {.text = part["refusal"].string()};
    if (type == "input_image") {
        if (part["file_id"]) part["file_id"].refuse("cannot name an image: send it as `image_url`");
        return request.image(part["image_url"]);
    }
    if (type != "input_file")
        ChatRequest::refuse_content(part["type"], R"("input_text", "input_image" or "input_file")");
    if (part["file_url"])
        part["file_url"].refuse("is not fetched: upload the file, or send it as `file_data`");
    return part["file_data"] ? request.inline_file(part["file_data"], part["filename"], part["media_type"])
                             : request.stored_file(part["file_id"]);
}

void read_content(const Field& content, chat::Message& message, ChatRequest& request) {
    if (content.is_string()) {
        message.parts.push_back({.text = content.string()});
        return;
    }
    if (!content.is_array()) content.refuse("must be a string, or an array of parts");
    for (const Field& part : content.elements()) message.parts.push_back(read_responses_part(part, request));
}

tools::ToolCall read_call(const Field& item, bool is_custom) {
    return {
        .id = item["call_id"].string(),
        .name = flat_name(item["namespace"].string_or(""), item["name"].string()),
        .arguments = is_custom ? to_text({{"input", item["input"].string()}}) : item["arguments"].string()};
}

/// An assistant's turn comes as several items: its reasoning, its text and each call.
void read_item(const Field& item, ChatRequest& request) {
    const std::string type = item["type"].string_or("message");
    if (type == "message") {
        const chat::Role role = read_role(item["role"]);
        read_content(item["content"],
                     role == chat::Role::assistant ? request.open_message(role) : request.add_message(role),
                     request);
    } else if (type == "reasoning") {
        std::string& reasoning = request.open_message(chat::Role::assistant).reasoning;
        for (const Field& part : item[item["content"].is_blank() ? "summary" : "content"].elements_if_any())
            reasoning += part["text"].string();
    } else if (type == "function_call" || type == "custom_tool_call") {
        request.open_message(chat::Role::assistant)
            .calls.push_back(read_call(item, type == "custom_tool_call"));
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
        chat::Message& result = request.add_message(chat::Role::tool);
        result.call_id = item["call_id"].string();
        read_content(item["output"], result, request);
    } else if (type != "file_search_call") {  // Each turn makes its own search.
        ChatRequest::refuse_content(item["type"], "a message, reasoning, a call or a call's output");
    }
}

/// Reads the functions. Kinds that run at the provider, such as `web_search`, are left out.
void read_tools(const Field& list, const std::string& group, ChatRequest& request, ResponsesTools& tools) {
    static const Json one_text = {{"type", "object"},
                                  {"properties", {{"input", {{"type", "string"}}}}},
                                  {"required", Json::array({"input"})}};
    for (const Field& tool : list.elements_if_any()) {
        const std::string_view type = tool["type"].string();
        if (type == "namespace") read_tools(tool["tools"], tool["name"].string(), request, tools);
        if (type != "function" && type != "custom") continue;
        const std::string name = flat_name(group, tool["name"].string());
        request.add_tool(name, tool["name"], tool["description"],
                         type == "custom" ? Field(one_text) : tool["parameters"], tool["strict"]);
        tools[name] = {.name = tool["name"].string(), .group = group, .is_custom = type == "custom"};
    }
}

void read_tool_choice(const Field& choice, const ResponsesTools& tools, ChatRequest& request) {
    if (choice.is_string()) {
        request.choose_tools(read_choice(choice), choice);
        return;
    }
    const std::string name = choice["name"].string();
    const std::string flat = flat_name(choice["namespace"].string_or(""), name);
    const auto in_a_group =
        std::ranges::find(tools, name, [](const auto& entry) { return entry.second.name; });
    const bool is_bare = !choice["namespace"] && !tools.contains(flat) && in_a_group != tools.end();
    request.force_tool(is_bare ? in_a_group->first : flat, choice);
}

/// Reads the tool `file_search`, which is run before each answer unless `choice` is "none". Returns whether
/// that is all that `choice` asks for.
bool read_file_search(const Field& list, const Field& choice, ChatRequest& request) {
    const std::string wanted = choice.is_string() ? choice.string() : choice["type"].string_or("auto");
    if (wanted == "none") return false;
    bool has_tool = false;
    for (const Field& tool : list.elements_if_any()) {
        if (tool["type"].string() != "file_search") continue;
        request.sources().add_file_search(tool);
        has_tool = true;
    }
    if (wanted == "file_search" && !has_tool) choice.refuse("names `file_search`, which is not in `tools`");
    return has_tool && (wanted == "file_search" || wanted == "required");
}

}  // namespace

ResponsesTools read_responses_input(const Field& body, ChatRequest& request) {
    for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
        if (!body[name].is_blank())
            body[name].refuse(
                "is not supported, as no response is stored: send the whole `input`, which is cached");
    }
    const Field input = body["input"];
    if (input.is_blank() && !input.is_string()) input.refuse("is empty: give a string, or at least one item");
    if (const Field instructions = body["instructions"]; !instructions.is_blank())
        read_content(instructions, request.add_message(chat::Role::system), request);
    if (input.is_string()) {
        read_content(input, request.add_message(chat::Role::user), request);
    } else {
        for (const Field& item : input.elements()) read_item(item, request);
    }
    request.end(input);

    ResponsesTools tools;
    read_tools(body["tools"], "", request, tools);
    const Field choice = body["tool_choice"];
    if (!read_file_search(body["tools"], choice, request) && choice) read_tool_choice(choice, tools, request);
    request.allow_several_calls(body["parallel_tool_calls"].boolean_or(true));
    request.read_answer_format(body["text"]["format"]);
    request.read_effort(body["reasoning"]["effort"]);
    return tools;
}

}  // namespace reprise::server
