#include "chat/tools/learn.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "chat/tools/pattern.h"
#include "chat/tools/text.h"

namespace reprise::tools {
namespace {

using Style = ArgumentSyntax::Style;

/// The text around the keys and values of the plain arguments.
struct Gaps {
    std::string_view front;
    std::string_view before_string;
    std::string_view after_string;
    std::string_view before_number;
    std::string_view after_number;
    std::string_view back;
};

std::optional<Gaps> gaps_of(std::string_view text) {
    constexpr auto kWords =
        std::to_array<std::string_view>({"qzkeya", "qzvaluea", "qzkeyb", "73190", "qzkeyc", "qzvaluec"});
    std::array<std::string_view, kWords.size()> gaps;
    for (auto [gap, word] : std::views::zip(gaps, kWords)) {
        if (!text.contains(word)) return std::nullopt;
        gap = before(text, word);
        text = after(text, word);
    }
    return Gaps{gaps[0], gaps[1], gaps[2], gaps[3], gaps[4], text};
}

/// The whole lexemes that both texts end with.
std::string common_ending(std::string_view one, std::string_view other) {
    const std::vector<std::string_view> ones = lexemes(one);
    const std::vector<std::string_view> others = lexemes(other);
    std::string ending;
    for (const auto [a, b] : std::views::zip(std::views::reverse(ones), std::views::reverse(others))) {
        if (a != b) break;
        ending.insert(0, a);
    }
    return ending;
}

std::optional<FoundArguments> find_bracketed(const Gaps& gaps, size_t size) {
    ArgumentSyntax syntax;
    std::string_view front = gaps.front;
    if (front.ends_with('"')) {
        front.remove_suffix(1);
        syntax.assignment = without_front(gaps.before_number, "\"");
        syntax.comma = without_back(gaps.after_number, "\"");
    } else {
        syntax.style = Style::literal;
        syntax.assignment = gaps.before_number;
        syntax.comma = gaps.after_number;
        syntax.quote = without_front(gaps.before_string, syntax.assignment);
    }
    const std::string_view sign = trim(syntax.assignment);
    if ((sign != ":" && sign != "=") || trim(syntax.comma) != ",") return std::nullopt;
    front = trim_back(front);
    if (front.ends_with('(')) syntax.brackets = {"(", ")"};
    const std::string_view back = trim_front(after(gaps.back, syntax.quote));
    if (syntax.quote.empty() || !front.ends_with(syntax.brackets.open) ||
        !back.starts_with(syntax.brackets.close))
        return std::nullopt;
    return FoundArguments{.syntax = syntax, .begin = front.size() - 1, .end = size - back.size() + 1};
}

std::optional<FoundArguments> find_tagged(const Gaps& gaps, size_t size) {
    const std::string key_open = common_ending(gaps.front, gaps.after_string);
    if (!gaps.after_number.ends_with(key_open)) return std::nullopt;
    const auto enclosure = [&](std::string_view open, std::string_view close, std::string_view key) {
        close.remove_suffix(key_open.size());
        return Enclosure{(key_open + kKey).append(open), replaced(close, key, {&kKey, 1})};
    };
    const ArgumentSyntax syntax{.style = Style::tagged,
                                .string = enclosure(gaps.before_string, gaps.after_string, "qzkeya"),
                                .non_string = enclosure(gaps.before_number, gaps.after_number, "qzkeyb")};
    const std::string last_close = replaced(syntax.string.close, {&kKey, 1}, "qzkeyc");
    const bool is_marked = !is_blank(key_open) && !is_blank(gaps.before_string) && !is_blank(last_close) &&
                           !is_blank(gaps.before_number) && !is_blank(syntax.non_string.close);
    if (!is_marked || !gaps.back.starts_with(last_close)) return std::nullopt;
    return FoundArguments{.syntax = syntax,
                          .begin = gaps.front.size() - key_open.size(),
                          .end = size - gaps.back.size() + last_close.size()};
}

}  // namespace

std::optional<FoundArguments> find_arguments(std::string_view text) {
    const std::optional<Gaps> gaps = gaps_of(text);
    // A template that expects the arguments as text renders a dict as Python's repr, which is not what its
    // model writes.
    if (!gaps || gaps->front.ends_with("{'")) return std::nullopt;
    return find_bracketed(*gaps, text.size()).or_else([&] { return find_tagged(*gaps, text.size()); });
}

void learn_spellings(std::string_view text, ArgumentSyntax& syntax) {
    syntax.sorts_keys = text.find("qzkeya") < text.find("qzkeyd");
    if (syntax.style == Style::json) return;
    syntax.python_booleans = after(text, "qzkeyd").contains("True");
    syntax.python_null = after(text, "qzkeyc").contains("None");
    syntax.python_containers = text.contains("'qzkeye'");
    if (syntax.style != Style::tagged) return;

    const std::string_view open = before(after(text, "qzkeya"), "qzvaluea");
    if (syntax.string.open.ends_with(open)) return;
    const std::string_view close = before(after(text, "qzvaluea<&"), syntax.string.close);
    syntax.multiline_string =
        Enclosure{(std::string(before(syntax.string.open, {&kKey, 1})) + kKey).append(open),
                  std::string(close) + syntax.string.close};
}

}  // namespace reprise::tools
