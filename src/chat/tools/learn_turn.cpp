#include <algorithm>
#include <array>

#include "chat/tools/known_formats.h"
#include "chat/tools/learn.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

bool is_about_reasoning(std::string_view tag) {
    std::string lower(tag);
    for (char& byte : lower) byte = byte >= 'A' && byte <= 'Z' ? static_cast<char>(byte - 'A' + 'a') : byte;
    return lower.contains("think") || lower.contains("thought") || lower.contains("reason");
}

/// The last tag before any reasoning, and the words after it, such as `<|im_start|>assistant`.
std::string learn_header(const Probe& probe) {
    std::string header;
    const std::string prompt = probe.generation_prompt();
    for (const std::string_view lexeme : lexemes(prompt)) {
        if (is_tag(lexeme) && is_about_reasoning(lexeme)) break;
        if (is_tag(lexeme)) header.clear();
        header += lexeme;
    }
    // Some generation prompts continue with words that an earlier turn in the history lacks.
    std::string_view known = trim(header);
    if (!probe.render({.content = std::string(sample::kContent)}, {}, known))
        known = trim(before(known, "\n"));
    return std::string(known);
}

/// The first tag of `text`, with the white space around it.
std::string_view through_first_tag(std::string_view text) {
    const std::vector<std::string_view> found = tags(text);
    return found.empty() ? "" : text.substr(0, text.size() - trim_front(after(text, found.front())).size());
}

/// The text before the reasoning, and between it and what follows. Some templates render reasoning only in a
/// turn with calls.
std::optional<Enclosure> around_reasoning(const Probe& probe, const Replay& replay, std::string_view header) {
    const std::string reasoning(sample::kReasoning);
    const std::string with_content =
        probe.render({.reasoning = reasoning, .content = std::string(sample::kContent)}, replay, header)
            .value_or("");
    if (after(with_content, reasoning).contains(sample::kContent)) {
        return Enclosure{std::string(before(with_content, reasoning)),
                         std::string(before(after(with_content, reasoning), sample::kContent))};
    }
    const ToolCall call{.id = "qzcallid1", .name = std::string(sample::kFirstName), .arguments = "{}"};
    const std::string with_call =
        probe.render({.reasoning = reasoning, .calls = {call}}, replay, header).value_or("");
    if (!with_call.contains(reasoning)) return std::nullopt;
    return Enclosure{std::string(before(with_call, reasoning)),
                     std::string(through_first_tag(after(with_call, reasoning)))};
}

void learn_reasoning(const Probe& probe, std::string_view source, Syntax& syntax) {
    using enum ReasoningField;
    for (const ReasoningField field : {reasoning_content, reasoning, thinking, block}) {
        const std::optional<Enclosure> found =
            around_reasoning(probe, {.reasoning = field}, syntax.turn.header);
        // A template that does not support content blocks renders the list itself, with its keys and quotes.
        if (!found || is_blank(found->open) || is_blank(found->close) || found->open.contains("type"))
            continue;
        syntax.turn.reasoning = *found;
        syntax.replay.reasoning = field;
        return;
    }
    syntax.turn.reasoning = known_reasoning(source);
}

void learn_content(const Probe& probe, TurnSyntax& turn) {
    const std::string text =
        probe.render({.content = std::string(sample::kContent)}, {}, turn.header).value_or("");
    if (!text.contains(sample::kContent)) return;
    std::string_view open = before(text, sample::kContent);
    const std::string_view end = after(text, sample::kContent);
    turn.end = end;

    if (const std::string_view close = first_lexeme(turn.reasoning.close);
        is_tag(close) && open.contains(close)) {
        turn.content_indent = leading_space(open);
        open = trim_front(after(open, close));
        if (open.empty()) return;
    }
    if (is_blank(open)) {
        turn.content_indent = open;
        return;
    }
    turn.content_opens = {std::string(open)};
    std::string& reasoning_close = turn.reasoning.close;
    if (reasoning_close.ends_with(open) && !is_blank(without_back(reasoning_close, open)))
        reasoning_close.resize(reasoning_close.size() - open.size());

    if (const std::vector<std::string_view> ends = tags(end); ends.size() > 1 && is_tag(trim(open))) {
        turn.content_close = ends.front();
    } else if (reasoning_close.contains(turn.header)) {
        turn.content_close = trim(reasoning_close);  // Each part of a turn is a message with a header.
    }
}

}  // namespace

Syntax learn_turn(const Probe& probe, std::string_view source) {
    Syntax syntax;
    syntax.replay.lists_tools = probe.lists_tools();
    syntax.turn.header = learn_header(probe);
    learn_reasoning(probe, source, syntax);
    learn_content(probe, syntax.turn);
    return syntax;
}

}  // namespace reprise::tools
