#include "server/openai/responses_request.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "server/openai/chat_tools.h"
#include "server/openai/responses_options.h"

namespace reprise::server {
namespace {

constexpr const char* kToolSearch = "tool_search";

/// Clients end some namespaces with a separator of their own, and `functions` is the default one.
std::string flat_name(const std::string& group, const std::string& name) {
    if (group == "functions") return name;
    return group.empty() || group.ends_with('_') || group.ends_with('.') ? group + name : group + "__" + name;
}

chat::Part read_responses_part(const Field& part, ChatRequest& request) {
    const std::string_view type = part_type(part);
    if (type == "input_text" || type == "output_text" || type == "text")
        return {.text = part["text"].string()};
    if (type == "refusal") return {.text = part["refusal"].string()};
    if (type == "input_image") {
        if (part["file_id"]) part["file_id"].refuse("cannot name an image: send it as `image_url`");
        return request.image(part["image_url"]);
    }
    if (type != "input_file")
        return request.unknown_part(part, R"("input_text", "input_image" or "input_file")");
    if (part["file_url"])
        part["file_url"].refuse("is not fetched: upload the file, or send it as `file_data`");
    return part["file_data"] ? request.inline_file(part["file_data"], part["filename"], part["media_type"])
                             : request.stored_file(part["file_id"]);
}

void read_content(const Field& content, chat::Message& message, ChatRequest& request) {
    request.read_content(
        content, [&](const Field& part) { message.parts.push_back(read_responses_part(part, request)); });
}

/// How a list of tools comes into the prompt.
struct ToolList {
    std::string group;
    bool defers = false;  ///< Whether `defer_loading` is honoured.
    /// Set if the list is loaded by a message, to get a part for each tool.
    std::vector<chat::Part>* loaded_by = nullptr;
    bool is_item = false;  ///< A history may give a tool again.
};

bool is_clients_search(const Field& tool) {
    return part_type(tool) == kToolSearch && tool["execution"].string_or("server") == "client";
}

/// A tool that is loaded again may have changed. One that is listed at the head stays as it is.
bool forget_if_deferred(const std::string& name, chat::Conversation& conversation) {
    if (!conversation.deferred_tools.contains(name)) return false;
    std::erase_if(conversation.tools, [&](const tools::Tool& tool) { return tool.name == name; });
    return true;
}

/// The client would run these, so an agent that offers one cannot work unless the model sees it.
void refuse_if_built_in(const Field& type) {
    if (type.string() == "apply_patch" || type.string() == "shell")
        type.refuse("names a tool that only OpenAI's models know: give it as a `function` with a schema");
}

/// Reads the functions. Kinds that run at the provider, such as `web_search`, are left out.
void read_tools(const Field& list, const ToolList& how, ChatRequest& request, ResponsesTools& tools) {
    for (const Field& tool : list.elements_if_any()) {
        const std::string_view type = tool["type"].string();
        if (type == "namespace") {
            ToolList inner = how;
            inner.group = tool["name"].string();
            read_tools(tool["tools"], inner, request, tools);
        }
        if (!how.is_item) refuse_if_built_in(tool["type"]);
        const bool is_search = is_clients_search(tool);
        if (type != "function" && type != "custom" && !is_search) continue;
        const Field own_name = tool[is_search ? "type" : "name"];
        const std::string name = flat_name(how.group, own_name.string());
        if (how.loaded_by != nullptr) how.loaded_by->push_back({.text = name, .loads_tool = true});
        if (how.is_item && tools.contains(name) && !forget_if_deferred(name, request.conversation()))
            continue;
        const Json one_text = type == "custom" ? custom_tool_schema(tool["format"]) : Json();
        request.add_tool(name, own_name, tool["description"],
                         type == "custom" ? Field(one_text) : tool["parameters"], tool["strict"]);
        if (how.loaded_by != nullptr || (how.defers && tool["defer_loading"].boolean_or(false)))
            request.defer_tool(name);
        tools[name] = {.name = own_name.string(),
                       .group = how.group,
                       .is_custom = type == "custom",
                       .is_search = is_search};
    }
}

/// A call of any kind of tool. Those that OpenAI defines, such as `shell`, are named by the item's type.
tools::ToolCall read_call(const Field& item, std::string_view type) {
    const std::string name = item["name"].string_or(type.substr(0, type.rfind("_call")));
    tools::ToolCall call{.id = item[item["call_id"] ? "call_id" : "id"].string_or(""),
                         .name = flat_name(item["namespace"].string_or(""), name)};
    if (type == "custom_tool_call") call.arguments = to_text({{"input", item["input"].string_or("")}});
    if (item["code"].is_string()) call.arguments = to_text({{"code", item["code"].string()}});
    for (const char* key : {"operation", "action", "arguments"}) {
        if (const Field given = item[key]) call.arguments = read_arguments(given);
    }
    return call;
}

void read_result(const Field& item, ChatRequest& request, ResponsesTools& tools) {
    chat::Message& result = request.add_message(chat::Role::tool);
    result.call_id = item[item["call_id"] ? "call_id" : "id"].string_or("");
    const char* key = "output";
    if (!item[key] && !item["tools"]) key = item["outputs"] ? "outputs" : "status";
    const Field output = item[item["error"] ? "error" : key];
    if (!part_type(output).empty()) {
        request.read_or_note(output, [&] { result.parts.push_back(read_responses_part(output, request)); });
    } else {
        read_content(output, result, request);
    }
    read_tools(item["tools"], {.loaded_by = &result.parts, .is_item = true}, request, tools);
}

/// An assistant's turn comes as several items: its reasoning, its text and each call.
void read_item(const Field& item, ChatRequest& request, ResponsesTools& tools) {
    const std::string type = item["type"].string_or("message");
    if (type == "message") {
        const chat::Role role = read_role(item["role"]);
        read_content(item["content"],
                     role == chat::Role::assistant ? request.open_message(role) : request.add_message(role),
                     request);
    } else if (type == "reasoning") {
        std::string& reasoning = request.open_message(chat::Role::assistant).reasoning;
        for (const Field& part : item[item["content"].is_blank() ? "summary" : "content"].elements_if_any())
            reasoning += part["text"].string_or("");
    } else if (type == "additional_tools") {
        const bool is_later = request.has_turns();
        read_tools(item["tools"],
                   {.loaded_by = is_later ? &request.add_message(chat::Role::system).parts : nullptr,
                    .is_item = true},
                   request, tools);
    } else if (type.ends_with("_output")) {
        read_result(item, request, tools);
    } else if (type.ends_with("_call")) {
        // What else ran at the provider comes without its result. For `file_search`, each turn searches anew.
        const bool has_result = type == "mcp_call" || type == "code_interpreter_call";
        if (!has_result && !item["call_id"] && !item["arguments"]) return;
        request.open_message(chat::Role::assistant).calls.push_back(read_call(item, type));
        if (has_result) read_result(item, request, tools);
    } else if (!type.starts_with("mcp_")) {
        request.add_message(chat::Role::user);
        request.read_or_note(item, [&] {
            ChatRequest::refuse_content(item["type"], "a message, reasoning, a call or a call's output");
        });
    }
}

}  // namespace

ResponsesTools read_responses_input(const Field& body, const Field& earlier, ChatRequest& request) {
    const Field input = body["input"];
    if (input.is_blank() && !input.is_string() && earlier.is_blank())
        input.refuse("is empty: give a string, or at least one item");
    ResponsesTools tools;
    // A search that would run at the provider loads nothing here, so the model must see all tools at once.
    read_tools(body["tools"],
               {.defers = std::ranges::any_of(body["tools"].elements_if_any(), is_clients_search)}, request,
               tools);
    if (const Field instructions = body["instructions"]; !instructions.is_blank())
        read_content(instructions, request.add_message(chat::Role::system), request);
    for (const Field& item : earlier.elements()) read_item(item, request, tools);
    if (input.is_string()) {
        read_content(input, request.add_message(chat::Role::user), request);
    } else {
        for (const Field& item : input.elements_if_any()) read_item(item, request, tools);
    }
    request.end(input);

    read_responses_choice(body, tools, request);
    request.allow_several_calls(body["parallel_tool_calls"].boolean_or(true));
    request.read_answer_format(body["text"]["format"]);
    request.read_effort(body["reasoning"]["effort"]);
    if (body["reasoning"]["context"].string_or("") == "all_turns") request.keep_reasoning();
    return tools;
}

}  // namespace reprise::server
