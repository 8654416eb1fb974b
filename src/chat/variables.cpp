#include "chat/variables.h"

#include <array>
#include <set>
#include <utility>

#include "base/error.h"
#include "chat/jinja/to_json.h"

namespace reprise::chat {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Text;
using jinja::Value;
using tools::ReasoningField;

constexpr const char* kPreserve = "preserve_reasoning";

/// Clients also send back calls that were cut short, and the template still needs a dict for their arguments.
Value arguments_of(const tools::ToolCall& call, uint32_t tag) {
    const auto wrapped = [&] { return Dict{{"arguments", Text(call.arguments, tag)}}; };
    try {
        const Value parsed = Value::from_json(call.arguments, tag);
        return parsed.is(Value::Kind::dict) ? parsed : wrapped();
    } catch (const Error&) {
        return wrapped();
    }
}

List calls_of(const TemplateMessage& turn, const tools::Replay& replay) {
    List list;
    for (const tools::ToolCall& call : turn.calls) {
        const Value arguments =
            replay.arguments_as_text ? Text(call.arguments, turn.tag) : arguments_of(call, turn.tag);
        list.emplace_back(
            Dict{{"id", Text(call.id, turn.tag)},
                 {"type", "function"},
                 {"function", Dict{{"name", Text(call.name, turn.tag)}, {"arguments", arguments}}}});
    }
    return list;
}

Value content_of(const TemplateMessage& turn, const TemplateCapabilities& capabilities,
                 const tools::Replay& replay) {
    const Value block = Dict{{"type", "text"}, {"text", turn.content}};
    if (turn.has_image_block) return List{Dict{{"type", "image"}}, block};
    if (replay.reasoning == ReasoningField::block && !turn.reasoning.empty())
        return List{Dict{{"type", "thinking"}, {"thinking", turn.reasoning}}, block};
    if (replay.content_as_null && !turn.calls.empty() && turn.content.empty()) return nullptr;
    return capabilities.wants_blocks ? Value(List{block}) : Value(turn.content);
}

Dict message_of(const TemplateMessage& turn, const TemplateCapabilities& capabilities,
                const tools::Replay& replay) {
    Dict message{{"role", name(turn.role)}, {"content", content_of(turn, capabilities, replay)}};
    if (!turn.reasoning.empty()) {
        message.set("reasoning_content", turn.reasoning);
        if (replay.reasoning == ReasoningField::reasoning) message.set("reasoning", turn.reasoning);
        if (replay.reasoning == ReasoningField::thinking) message.set("thinking", turn.reasoning);
    }
    if (!turn.calls.empty()) message.set("tool_calls", calls_of(turn, replay));
    if (!turn.call_id.empty()) message.set("tool_call_id", Text(turn.call_id, turn.tag));
    if (!turn.tool_name.empty()) message.set("name", Text(turn.tool_name, turn.tag));
    return message;
}

Dict tool_of(const tools::Tool& tool, uint32_t tag) {
    const std::string_view schema = tool.parameters.empty() ? R"({"type": "object", "properties": {}})"
                                                            : std::string_view(tool.parameters);
    return {{"type", "function"},
            {"function", Dict{{"name", Text(tool.name, tag)},
                              {"description", Text(tool.description, tag)},
                              {"parameters", Value::from_json(schema, tag)}}}};
}

}  // namespace

void add_date(Dict& variables, std::time_t now) {
    std::tm day{};
    localtime_r(&now, &day);
    std::array<char, 32> text{};
    variables.set("date_string",
                  std::string(text.data(), std::strftime(text.data(), text.size(), "%d %b %Y", &day)));
    variables.set("datetime",
                  std::string(text.data(), std::strftime(text.data(), text.size(), "%b %d %Y", &day)));
}

std::map<std::string, std::string> thinking_variables(std::string_view source, bool thinks) {
    const char* value = thinks ? "true" : "false";
    if (source.contains("enable_thinking")) return {{"enable_thinking", value}};
    std::map<std::string, std::string> variables{{"enable_thinking", value}, {"thinking", value}};
    if (thinks) return variables;
    const bool knows_none = source.contains("'none'") || source.contains(R"("none")");
    variables["reasoning_effort"] = knows_none ? R"("none")" : R"("low")";
    variables["thinking_budget"] = "0";
    return variables;
}

/// Each family of templates has its own name for this.
std::map<std::string, std::string> preserving_variables(bool preserves) {
    std::map<std::string, std::string> variables;
    for (const char* name : {kPreserve, "preserve_thinking", "keep_past_thinking"})
        variables[name] = preserves ? "true" : "false";
    for (const char* name : {"clear_thinking", "drop_thinking", "truncate_history_thinking"})
        variables[name] = preserves ? "false" : "true";
    return variables;
}

bool preserves_reasoning(const std::map<std::string, std::string>& variables) {
    const auto found = variables.find(kPreserve);
    return found != variables.end() && found->second == "true";
}

void add_variables(Dict& variables, const TemplateInput& input, const TemplateCapabilities& capabilities,
                   const tools::Replay& replay) {
    variables.set("documents", nullptr);
    if (capabilities.wants_thinking) variables.set("enable_thinking", true);
    for (const auto& [key, json] : input.variables) variables.set(key, Value::from_json(json));

    List messages;
    std::set<std::string_view> questions;
    for (const TemplateMessage& turn : input.turns) {
        Dict message = message_of(turn, capabilities, replay);
        // Mistral's templates find the last question by equality, and would list the tools before each
        // repeat.
        if (turn.role == Role::user && !questions.insert(turn.content.bytes()).second)
            message.set("position", messages.size());
        messages.emplace_back(std::move(message));
    }
    List tools;
    for (const tools::Tool& tool : input.tools) tools.emplace_back(tool_of(tool, input.tools_tag));
    if (capabilities.wants_functions && !input.variables.contains("functions"))
        variables.set("functions", jinja::to_json(tools, {}));
    variables.set("messages", std::move(messages));
    variables.set("tools",
                  tools.empty() && !capabilities.wants_tool_list ? Value(nullptr) : Value(std::move(tools)));
    variables.set("add_generation_prompt", input.opens_answer);
}

}  // namespace reprise::chat
