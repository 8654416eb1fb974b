#include "chat/tools/triggers.h"

#include <algorithm>
#include <set>

#include "chat/tools/pattern.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

bool starts_other_part(std::string_view word, const TurnSyntax& turn) {
    const auto starts_with_it = [&](std::string_view open) { return trim_front(open).starts_with(word); };
    return starts_with_it(turn.reasoning.open) || starts_with_it(turn.end) ||
           std::ranges::any_of(turn.content_opens, starts_with_it);
}

/// The shortest start of `open` that can only be a call's, or nothing if it takes a tool's name to tell.
std::string_view mark_of(std::string_view open, const TurnSyntax& turn) {
    if (const std::string_view tag = first_lexeme(open); is_tag(tag) && !starts_other_part(tag, turn))
        return tag;
    const bool is_markup = open.contains('<') || open.contains("```");
    return is_markup && !starts_other_part(open, turn) ? open : "";
}

/// Where a mark is not one token, its last sign may share a token with what follows, as in `>{"`. The grammar
/// must hold by then, or it would start with text that it cannot match.
std::string_view without_last_sign(std::string_view mark) {
    return mark.substr(0, mark.find_last_not_of(R"(>]"=.)") + 1);
}

/// What ends the name in a head, so that a name is not taken for the start of a longer word.
std::string after_name(std::string_view head, const ArgumentSyntax& arguments) {
    const std::string rest =
        std::string(head.substr(1, head.find_first_of(kSlots, 1) - 1)) +
        (arguments.style == ArgumentSyntax::Style::tagged ? "" : arguments.brackets.open);
    return std::string(leading_space(rest)).append(first_lexeme(rest));
}

}  // namespace

CallTriggers triggers_of(const Syntax& syntax, std::span<const Tool> tools) {
    std::set<std::string> words;
    bool names_tools = false;
    for (const std::string& open : syntax.calls.opens) {
        const std::string_view mark = mark_of(open, syntax.turn);
        if (!mark.empty() || !syntax.calls.heads.front().starts_with(kName)) {
            words.emplace(without_last_sign(mark.empty() ? open : mark));
            continue;
        }
        names_tools = true;
        for (const std::string& head : syntax.calls.heads) {
            const std::string end = after_name(head, syntax.calls.arguments);
            for (const Tool& tool : tools) words.insert((open + tool.name).append(end));
        }
    }
    return {.words = {words.begin(), words.end()}, .names_tools = names_tools};
}

}  // namespace reprise::tools
