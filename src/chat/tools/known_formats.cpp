#include "chat/tools/known_formats.h"

#include <utility>

#include "chat/tools/pattern.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

constexpr auto kReasonings = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"<think>\n", "\n</think>\n\n"},
    {"<seed:think>", "</seed:think>"},
    {"[THINK]", "[/THINK]"},
    {"<|channel>thought\n", "<channel|>"},
    {"<|inner_prefix|>", "<|inner_suffix|>"},
    {"<|START_THINKING|>", "<|END_THINKING|>"},
    {"<thinking>", "</thinking>"},
    {"Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"},
});

CallSyntax lfm2_calls() {
    return {.lead_in = "\n",
            .opens = {"<|tool_call_start|>["},
            .heads = {{kName}},
            .arguments = {.style = ArgumentSyntax::Style::literal,
                          .brackets = {"(", ")"},
                          .assignment = "=",
                          .python_booleans = true,
                          .python_null = true},
            .separator = ", ",
            .close = "]<|tool_call_end|>"};
}

CallSyntax granite3_calls() {
    return {.opens = {R"(<|tool_call|>[{"name": ")"},
            .heads = {kName + std::string(R"(", "arguments": )")},
            .separator = R"(}, {"name": ")",
            .close = "}]"};
}

/// In gpt-oss's Harmony format, the template puts the recipient before the channel, but the model mostly puts
/// it after.
void add_harmony_variants(Syntax& syntax) {
    syntax.turn.content_opens.emplace_back("<|channel|>commentary<|message|>");
    syntax.turn.content_opens.emplace_back("<|channel|>final <|constrain|>json<|message|>");
    syntax.turn.content_opens.emplace_back("<|channel|>final <|constrain|>JSON<|message|>");
    syntax.calls.opens.emplace_back("<|channel|>commentary to=functions.");
    syntax.calls.opens.emplace_back("<|channel|>analysis to=functions.");
    for (const std::string_view channel : {"", "<|channel|>commentary", "<|channel|>analysis"}) {
        for (const std::string_view type : {" <|constrain|>json", " json", " code", ""}) {
            std::string head = std::string(1, kName).append(channel).append(type).append("<|message|>");
            if (head != syntax.calls.heads.front()) syntax.calls.heads.push_back(std::move(head));
        }
    }
}

void add_llama_variants(CallSyntax& calls) {
    for (const std::string& open : {calls.opens.front(), std::string(R"({"type": "function", "name": ")")}) {
        if (open != calls.opens.front()) calls.opens.push_back(open);
        calls.opens.push_back("<|python_tag|>" + open);
    }
    calls.heads.push_back(replaced(calls.heads.front(), "parameters", "arguments"));
}

/// Mistral's models mostly leave out the ids that their templates print.
void add_variants_without_id(CallSyntax& calls) {
    const std::string head = calls.heads.front();
    if (const std::string_view rest = after(head, {&kId, 1}); head.starts_with(kName) && is_tag(rest))
        calls.heads.push_back(kName + std::string(rest));

    // An id that follows the arguments comes too late to be streamed with the call.
    const std::string& tail = calls.tails.front();
    if (tail.contains(kId) && !tail.contains(kName)) calls.tails.insert(calls.tails.begin(), "");
}

}  // namespace

Enclosure known_reasoning(std::string_view source) {
    for (const auto& [open, close] : kReasonings) {
        if (source.contains(trim(open)) || source.contains(trim(close)))
            return {std::string(open), std::string(close)};
    }
    return {};
}

std::optional<CallSyntax> known_calls(std::string_view source) {
    if (source.contains("List of tools: ") && source.contains("<|im_start|>")) return lfm2_calls();
    if (source.contains("<|tool_call|> followed by a JSON list")) return granite3_calls();
    return std::nullopt;
}

CallSyntax generic_calls() {
    const std::string open = "<tool_call>\n{\"name\": \"";
    const std::string close = "}\n</tool_call>";
    return {.gap = "\n",
            .opens = {open},
            .heads = {kName + std::string(R"(", "arguments": )")},
            .separator = close + "\n" + open,
            .close = close};
}

void add_known_variants(Syntax& syntax) {
    CallSyntax& calls = syntax.calls;
    if (calls.opens.front() == "to=functions.") add_harmony_variants(syntax);
    if (calls.opens.front() == R"({"name": ")" && calls.heads.front().contains("parameters"))
        add_llama_variants(calls);
    add_variants_without_id(calls);
}

}  // namespace reprise::tools
