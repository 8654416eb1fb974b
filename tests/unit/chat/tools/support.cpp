#include "support.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <ostream>

#include "base/utf8.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;

constexpr std::string_view kQuestion = "A question?";

/// The tokens at which the models of these templates stop.
constexpr auto kEnds = std::to_array<std::string_view>({"</s>",
                                                        "<|im_end|>",
                                                        "<|eot_id|>",
                                                        "<|eot|>",
                                                        "<｜end▁of▁sentence｜>",
                                                        "<turn|>",
                                                        "<|tool_response>",
                                                        "<|call|>",
                                                        "<|return|>",
                                                        "<|calls|>",
                                                        "<seed:eos>",
                                                        "[e~[",
                                                        "<|end_of_text|>",
                                                        "<sep>",
                                                        "<|message_sep|>",
                                                        "</assistant>",
                                                        "<|END_OF_TURN_TOKEN|>",
                                                        "<|START_OF_TURN_TOKEN|>",
                                                        "<|observation|>",
                                                        "<|eom_id|>",
                                                        "<end_of_turn>",
                                                        "<end_of_sentence>",
                                                        "<SPECIAL_12>",
                                                        "<|tool|>"});

std::string_view before_end(std::string_view text) {
    for (const std::string_view end : kEnds) text = before(text, end);
    // Some models stop at this, and others go on with another header.
    if (trim_back(text).ends_with("<|end|>")) text = text.substr(0, text.rfind("<|end|>"));
    return text;
}

}  // namespace

void Message::add(const std::vector<Delta>& deltas) {
    for (const Delta& delta : deltas) {
        ASSERT_FALSE(delta.text.empty());
        ASSERT_TRUE(utf8::is_valid(delta.text)) << delta.text;
        if (delta.kind == Delta::Kind::reasoning) reasoning += delta.text;
        if (delta.kind == Delta::Kind::content) content += delta.text;
        if (delta.kind == Delta::Kind::call) calls.push_back({.id = delta.id, .name = delta.text});
        if (delta.kind != Delta::Kind::arguments) continue;
        ASSERT_FALSE(calls.empty());
        calls.back().arguments += delta.text;
    }
}

std::ostream& operator<<(std::ostream& out, const Message& message) {
    out << fmt::format("reasoning {:?}, content {:?}", message.reasoning, message.content);
    for (const ToolCall& call : message.calls)
        out << fmt::format(", {} {}({})", call.id, call.name, call.arguments);
    return out << (message.is_in_call ? ", cut short" : "");
}

Message parse(const Format& format, const TurnOptions& turn_options, std::string_view text, size_t step) {
    Parser parser(format, turn_options);
    Message message;
    for (size_t at = 0; at < text.size(); at += step) message.add(parser.feed(text.substr(at, step)));
    message.add(parser.finish());
    message.is_in_call = parser.is_in_call();
    return message;
}

Format format_of(std::string_view family_name) {
    return Chat(family(family_name)).format();
}

const std::vector<Tool>& sample_tools() {
    static const std::vector<Tool> tools = {
        {"write", "Writes a file", R"({"type": "object", "required": ["path"], "properties": {
            "append": {"type": "boolean", "description": "d"},
            "body": {"type": "string", "description": "d"},
            "note": {"type": ["string", "null"], "description": "d"},
            "path": {"type": "string", "description": "d"},
            "ratio": {"type": "number", "description": "d"},
            "rows": {"type": "array", "items": {"type": "object"}, "description": "d"}}})"},
        {"net.ping-2", "Pings", R"({"type": "object", "properties": {}})"},
    };
    return tools;
}

Chat::Chat(const Family& family) : template_(family.source), format_(Format::of(template_, family.source)) {}

Generation Chat::generate(const Message& message, bool has_results) const {
    List answers;
    answers.push_back(assistant(message));
    for (const ToolCall& call :
         has_results&& format_.replay().prints_calls ? message.calls : std::vector<ToolCall>()) {
        answers.emplace_back(
            Dict{{"role", "tool"}, {"tool_call_id", call.id}, {"name", call.name}, {"content", "Ok"}});
    }
    const bool thinks = !message.reasoning.empty();
    const std::string whole = render(std::move(answers), thinks);
    const std::string prompt = opening(thinks);

    // A template may print a past turn with less reasoning than its prompt has, or without an instruction.
    const std::string_view last_tag = tags(prompt).empty() ? "" : tags(prompt).back();
    size_t shared = 0;
    for (const std::string_view lexeme : lexemes(prompt)) {
        if (!std::string_view(whole).substr(shared).starts_with(lexeme)) break;
        shared += lexeme.size();
    }
    if (last_tag == "<|CHATBOT_TOKEN|>") return {prompt, std::string(before_end(after(whole, last_tag)))};
    return {whole.substr(0, shared), std::string(before_end(std::string_view(whole).substr(shared)))};
}

std::string Chat::opening(bool thinks) const {
    return render({}, thinks);
}

Value Chat::assistant(const Message& message) const {
    const Replay& replay = format_.replay();
    std::string content = message.content;
    if (!replay.prints_calls) content += format_.calls_text(message.calls, !content.empty());
    Dict fields{{"role", "assistant"}, {"content", content}};
    if (content.empty() && replay.content_as_null) fields.set("content", nullptr);

    if (!message.reasoning.empty() && replay.reasoning == ReasoningField::block) {
        fields.set("content", List{Dict{{"type", "thinking"}, {"thinking", message.reasoning}},
                                   Dict{{"type", "text"}, {"text", content}}});
    } else if (!message.reasoning.empty()) {
        for (const char* field : {"reasoning_content", "reasoning", "thinking"})
            fields.set(field, message.reasoning);
    }

    List calls;
    for (const ToolCall& call : message.calls) {
        const Value arguments =
            replay.arguments_as_text ? Value(call.arguments) : Value::from_json(call.arguments);
        calls.emplace_back(Dict{{"id", call.id},
                                {"type", "function"},
                                {"function", Dict{{"name", call.name}, {"arguments", arguments}}}});
    }
    if (replay.prints_calls && !calls.empty()) fields.set("tool_calls", calls);
    return fields;
}

std::string Chat::render(List answers, bool thinks) const {
    Dict variables{{"add_generation_prompt", answers.empty()},
                   {"enable_thinking", thinks},
                   {"bos_token", "<s>"},
                   {"eos_token", "</s>"},
                   {"functions", ""},
                   {"datetime", ""}};
    answers.insert(answers.begin(), Dict{{"role", "user"}, {"content", kQuestion}});
    variables.set("messages", answers);
    // Tools play no part in how a turn is printed, and some templates cannot print all schemas.
    const Dict parameters{{"type", "object"}, {"properties", Dict{}}, {"required", List{}}};
    const Value tool =
        Dict{{"type", "function"},
             {"function", Dict{{"name", "write"}, {"description", "d"}, {"parameters", parameters}}}};
    variables.set("tools", List(format_.replay().lists_tools ? 1 : 0, tool));
    return std::string(after(template_.render(variables).bytes(), kQuestion));
}

}  // namespace reprise::tools
