#include "server/openai/chat_tools.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <vector>

#include "server/reply_parts.h"

namespace reprise::server {
namespace {

/// The member of a tool or a choice that has the name. Nothing for the kinds that run at the provider.
std::optional<Field> definition_of(const Field& tool) {
    const std::string type = tool["type"].string_or("function");
    return type == "function" || type == "custom" ? std::optional(tool[type]) : std::nullopt;
}

void add_function(const Field& function, const Field& schema, const Field& strict, ChatRequest& request) {
    request.add_tool(function["name"].string(), function["name"], function["description"], schema, strict);
}

void read_chat_choice(const Field& choice, ChatRequest& request) {
    if (choice.is_string()) {
        request.choose_tools(read_choice(choice), choice);
    } else if (choice["type"].string_or("") == "allowed_tools") {
        const Field allowed = choice["allowed_tools"];
        std::vector<std::string> names;
        for (const Field& tool : allowed["tools"].elements()) {
            if (const std::optional<Field> definition = definition_of(tool))
                names.push_back((*definition)["name"].string());
        }
        request.allow_tools(names, read_allowed_mode(allowed["mode"]), allowed["tools"]);
    } else if (const std::optional<Field> definition = definition_of(choice)) {
        request.force_tool((*definition)["name"].string(), choice);
    } else {
        choice["type"].refuse(R"(must be "function", "custom" or "allowed_tools")");
    }
}

}  // namespace

void read_chat_tools(const Field& body, ChatRequest& request) {
    for (const Field& tool : body["tools"].elements_if_any()) {
        const std::optional<Field> definition = definition_of(tool);
        if (!definition) continue;
        const Field strict = (*definition)["strict"] ? (*definition)["strict"] : tool["strict"];
        if (tool["type"].string_or("") == "custom") {
            const Json schema = custom_tool_schema((*definition)["format"]);
            add_function(*definition, Field(schema), strict, request);
        } else {
            add_function(*definition, (*definition)["parameters"], strict, request);
        }
    }
    for (const Field& function : body["functions"].elements_if_any())
        add_function(function, function["parameters"], function["strict"], request);

    if (const Field choice = body["tool_choice"]) {
        read_chat_choice(choice, request);
    } else if (const Field call = body["function_call"]; call.is_string()) {
        request.choose_tools(read_choice(call), call);
    } else if (call) {
        request.force_tool(call["name"].string(), call);
    }
    // A reply has room for one `function_call`.
    request.allow_several_calls(body["parallel_tool_calls"].boolean_or(true) && body["functions"].is_blank());
}

CallForms read_call_forms(const Field& body) {
    CallForms forms;
    for (const Field& tool : body["tools"].elements_if_any()) {
        if (tool["type"].string_or("") == "custom") forms[tool["custom"]["name"].string()] = CallForm::custom;
    }
    for (const Field& function : body["functions"].elements_if_any())
        forms[function["name"].string()] = CallForm::legacy;
    return forms;
}

Json custom_tool_schema(const Field& format) {
    Json input = {{"type", "string"}};
    if (format["type"].string_or("text") != "text") {
        const Field grammar = format["grammar"] ? format["grammar"] : format;
        const std::string definition = grammar["definition"].string();
        if (grammar["syntax"].string() == "regex") {
            input["pattern"] = fmt::format("^(?:{})$", definition);
        } else if (grammar["syntax"].string() == "lark") {
            // The model can read it. As an unknown `format`, the reply lists it as not enforced.
            input.update(
                {{"format", "lark"}, {"description", "Must follow this Lark grammar:\n" + definition}});
        } else {
            grammar["syntax"].refuse(R"(must be "regex" or "lark")");
        }
    }
    return {{"type", "object"},
            {"properties", {{"input", std::move(input)}}},
            {"required", Json::array({"input"})}};
}

Json custom_tool_input(std::string_view arguments) {
    return object_or_empty(arguments).value("input", Json(""));
}

tools::ToolChoice read_allowed_mode(const Field& mode) {
    return mode ? read_choice(mode) : tools::ToolChoice::automatic;
}

}  // namespace reprise::server
