#include "chat/json_schema/matcher.h"

#include <algorithm>
#include <utility>

#include "chat/json_schema/value.h"

namespace reprise::json_schema {
namespace {

std::string_view take(std::string_view& text, size_t size) {
    const std::string_view taken = text.substr(0, size);
    text.remove_prefix(taken.size());
    return taken;
}

bool skip(std::string_view& text, char letter) {
    return text.starts_with(letter) && !take(text, 1).empty();
}

char32_t take_character(std::string_view& text) {
    const bool is_escape = skip(text, '\\');
    const char letter = take(text, 1)[0];
    const size_t form = std::string_view("xuU").find(letter);
    if (!is_escape || form == std::string_view::npos) return static_cast<char32_t>(letter);
    return static_cast<char32_t>(std::stoul(std::string(take(text, 2UZ << form)), nullptr, 16));
}

CharSet take_class(std::string_view& text) {
    std::vector<CharRange> ranges;
    while (!skip(text, ']')) {
        const char32_t first = take_character(text);
        ranges.push_back({first, skip(text, '-') ? take_character(text) : first});
    }
    return CharSet(std::move(ranges));
}

Count take_count(std::string_view& text) {
    Count count{.min = std::stoul(std::string(take(text, text.find(',') + 1)))};
    if (!skip(text, '}')) count.max = std::stoul(std::string(take(text, text.find('}') + 1)));
    return count;
}

}  // namespace

Matcher::Matcher(std::string_view grammar) {
    while (!grammar.empty()) read_rule(take(grammar, grammar.find('\n') + 1));
}

void Matcher::read_rule(std::string_view line) {
    std::vector<Stack>& alternatives = rules_[std::string(take(line, line.find(' ')))];
    take(line, std::string_view(" ::= ").size());
    for (alternatives.emplace_back(); !skip(line, '\n'); skip(line, ' ')) {
        Stack& items = alternatives.back();
        if (skip(line, '|')) {
            alternatives.emplace_back();
        } else if (skip(line, '"')) {
            while (!skip(line, '"'))
                items.push_back({.characters = CharSet::of(std::u32string{take_character(line)})});
        } else if (skip(line, '[')) {
            items.push_back({.characters = take_class(line)});
        } else if (skip(line, '{')) {
            items.back().count = take_count(line);
        } else {
            items.push_back({.rule = std::string(take(line, line.find_first_of(" {\n")))});
        }
    }
}

void Matcher::expand(Stack stack, std::vector<Stack>& ready) const {
    if (stack.empty() || (stack.back().rule.empty() && stack.back().count == Count{1, 1})) {
        if (!std::ranges::contains(ready, stack)) ready.push_back(std::move(stack));
        return;
    }
    const Item top = stack.back();
    stack.pop_back();
    if (top.count.min == 0) expand(stack, ready);
    if (top.count.max > 1) stack.emplace_back(top.rule, top.characters, top.count.after(1));
    const std::vector<Stack> one_character{{{.characters = top.characters}}};
    for (const Stack& items : top.rule.empty() ? one_character : rules_.at(top.rule)) {
        Stack longer = stack;
        longer.insert(longer.end(), items.rbegin(), items.rend());
        expand(std::move(longer), ready);
    }
}

std::vector<Matcher::Stack> Matcher::read(std::string_view text, size_t& most) const {
    std::vector<Stack> stacks;
    expand({{.rule = "root"}}, stacks);
    for (const char32_t character : decode(text)) {
        most = std::max(most, stacks.size());
        for (Stack& stack : std::exchange(stacks, {})) {
            if (stack.empty() || !stack.back().characters.has(character)) continue;
            stack.pop_back();
            expand(std::move(stack), stacks);
        }
    }
    return stacks;
}

bool Matcher::matches(std::string_view text) const {
    size_t most = 0;
    return std::ranges::contains(read(text, most), Stack());
}

size_t Matcher::max_ways(std::string_view text) const {
    size_t most = 0;
    read(text, most);
    return most;
}

}  // namespace reprise::json_schema
