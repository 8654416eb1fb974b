#include "chat/tools/probe.h"

#include <exception>

#include "chat/jinja/template.h"
#include "chat/jinja/to_json.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

constexpr std::string_view kQuestion = "qzquestion";

Value tool(std::string_view name) {
    const Dict properties{{"text", Dict{{"type", "string"}, {"description", "A text"}}}};
    const Dict parameters{{"type", "object"}, {"properties", properties}, {"required", List{Value("text")}}};
    return Dict{{"type", "function"},
                {"function", Dict{{"name", name}, {"description", "A tool"}, {"parameters", parameters}}}};
}

void set_reasoning(Dict& message, const SampleTurn& turn, ReasoningField field) {
    switch (field) {
        case ReasoningField::none:
            break;
        case ReasoningField::reasoning_content:
            message.set("reasoning_content", turn.reasoning);
            break;
        case ReasoningField::reasoning:
            message.set("reasoning", turn.reasoning);
            break;
        case ReasoningField::thinking:
            message.set("thinking", turn.reasoning);
            break;
        case ReasoningField::block:
            message.set("content", List{Dict{{"type", "thinking"}, {"thinking", turn.reasoning}},
                                        Dict{{"type", "text"}, {"text", turn.content}}});
            break;
    }
}

Value assistant_message(const SampleTurn& turn, const Replay& replay) {
    Dict message{{"role", "assistant"}, {"content", turn.content}};
    if (turn.content.empty() && replay.content_as_null) message.set("content", nullptr);
    if (!turn.reasoning.empty()) set_reasoning(message, turn, replay.reasoning);

    List calls;
    for (const ToolCall& call : turn.calls) {
        const Value arguments =
            replay.arguments_as_text ? Value(call.arguments) : Value::from_json(call.arguments);
        calls.emplace_back(Dict{{"id", call.id},
                                {"type", "function"},
                                {"function", Dict{{"name", call.name}, {"arguments", arguments}}}});
    }
    if (!calls.empty()) message.set("tool_calls", calls);
    return message;
}

List messages(const SampleTurn* turn, const Replay& replay) {
    List list;
    list.emplace_back(Dict{{"role", "user"}, {"content", kQuestion}});
    if (turn == nullptr) return list;
    list.push_back(assistant_message(*turn, replay));
    if (!turn->has_results) return list;
    for (const ToolCall& call : turn->calls) {
        list.emplace_back(
            Dict{{"role", "tool"}, {"tool_call_id", call.id}, {"name", call.name}, {"content", "Done"}});
    }
    return list;
}

}  // namespace

Probe::Probe(const jinja::Template& chat_template) : template_(chat_template) {
    const std::optional<std::string> prompt = conversation(nullptr, {});
    gives_tools_ = prompt.has_value();
    lists_tools_ = prompt && prompt->contains(sample::kSecondName);
}

std::string Probe::generation_prompt() const {
    return std::string(after(conversation(nullptr, {}).value_or(""), kQuestion));
}

std::optional<std::string> Probe::render(const SampleTurn& turn, const Replay& replay,
                                         std::string_view header) const {
    const std::optional<std::string> whole = conversation(&turn, replay);
    if (!whole) return std::nullopt;
    const std::string_view text = after(*whole, kQuestion);
    return text.contains(header) ? std::optional(std::string(after(text, header))) : std::nullopt;
}

std::optional<std::string> Probe::conversation(const SampleTurn* turn, const Replay& replay) const try {
    Dict variables{{"messages", messages(turn, replay)},
                   {"add_generation_prompt", turn == nullptr},
                   {"bos_token", "<s>"},
                   {"eos_token", "</s>"},
                   {"enable_thinking", true},
                   // FireFunction renders nothing without these.
                   {"functions", ""},
                   {"datetime", ""}};
    if (gives_tools_) {
        const Value tools = List{tool(sample::kFirstName), tool(sample::kSecondName)};
        variables.set("tools", tools);
        variables.set("functions", jinja::to_json(tools, {}));
    }
    return template_.render(variables, {.max_steps = 1'000'000, .max_output_bytes = 1UZ << 20U}).bytes();
} catch (const std::exception&) {
    return std::nullopt;
}

}  // namespace reprise::tools
