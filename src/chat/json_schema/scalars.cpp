#include "chat/json_schema/scalars.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace reprise::json_schema {
namespace {

/// Automata can be relaxed but structural rules cannot, so automata may use only this much of the grammar's
/// size limit.
constexpr size_t kRoom = 768UZ << 10U;
/// A strict string with a pattern gets a lower `maxLength` if the original needs more states than this.
constexpr size_t kMaxStrictStates = 6000;
/// Below this, too little would be left of what the schema allows.
constexpr size_t kShortestStrictLength = 64;

void relax_length(Count wanted, Count enforced, std::set<std::string_view>& relaxed) {
    if (enforced.min < wanted.min) relaxed.insert("minLength");
    if (enforced.max > wanted.max) relaxed.insert("maxLength");
}

}  // namespace

Symbol Scalars::use(const Rule& rule, const Shape& shape) {
    for (const std::string_view keyword : rule.relaxed) resolver_.relax(keyword, shape.where());
    return rule.symbol;
}

Symbol Scalars::rest_of_string(const Shape& shape) {
    const Limits& limits = shape.limits;
    const auto [entry, is_new] =
        strings_.try_emplace({limits.patterns, limits.formats, limits.length, limits.is_strict});
    if (is_new) entry->second = string_rule(limits);
    return use(entry->second, shape);
}

Automaton Scalars::strings(const Shape& shape) {
    Rule rule;
    Automaton content = with_length(content_of(shape.limits, rule.relaxed), shape.limits, rule.relaxed);
    use(rule, shape);
    return content;
}

Scalars::Rule Scalars::string_rule(const Limits& limits) {
    Keywords relaxed;
    const Automaton content = content_of(limits, relaxed);
    // A length alone needs no automaton, so it is enforced even if everything else was relaxed.
    if (content.complement().empty()) return length_rule(limits, std::move(relaxed));

    const Automaton texts = with_length(content, limits, relaxed);
    const bool is_certain = std::ranges::all_of(
        limits.patterns, [&](std::string_view source) { return resolver_.pattern(source).is_exact; });
    if (is_certain || !texts.empty()) {
        if (const std::optional<Symbol> rest = syntax_.rest_of_string(texts))
            return {*rest, std::move(relaxed)};
    }
    relaxed.clear();
    if (!limits.patterns.empty()) relaxed.insert("pattern");
    if (!limits.formats.empty()) relaxed.insert("format");
    return length_rule(limits, std::move(relaxed));
}

Scalars::Rule Scalars::length_rule(const Limits& limits, Keywords relaxed) {
    const Count most = grammar_.countable(limits.length, limits.is_strict);
    for (const Count length : {most, Count{.min = most.min}}) {
        std::optional<Symbol> rest = syntax_.rest_of_string(length);
        if (!rest && limits.is_strict) rest = syntax_.rest_of_counted_string(length);
        if (!rest) continue;
        relax_length(limits.length, length, relaxed);
        return {*rest, std::move(relaxed)};
    }
    relax_length(limits.length, Count(), relaxed);
    return {syntax_.rest_of_any_string(), std::move(relaxed)};
}

/// The texts that match the patterns and formats.
Automaton Scalars::content_of(const Limits& limits, Keywords& relaxed) {
    Automaton content = Automaton::anything();
    const auto narrow = [&](std::string_view keyword, std::string_view source, bool may_empty) {
        const Pattern& pattern = resolver_.pattern(source);
        std::optional<Automaton> both = content.intersect(pattern.texts, resolver_.spare());
        const bool is_kept = both && fits(*both) && (may_empty || !both->empty());
        if (is_kept) content = *std::move(both);
        if (!is_kept || !pattern.is_sound) relaxed.insert(keyword);
    };
    for (const std::string_view source : limits.patterns) narrow("pattern", source, /*may_empty=*/true);
    // A format's pattern leaves out its rare forms, which may be just those that `pattern` asks for.
    for (const std::string_view source : limits.formats) narrow("format", source, limits.patterns.empty());
    return content;
}

Automaton Scalars::with_length(const Automaton& content, const Limits& limits, Keywords& relaxed) {
    const Count wanted = limits.length;
    if (wanted == Count()) return content;
    Budget& budget = resolver_.spare();
    const Automaton least = content.minimized(budget);
    const auto within = [&](Count length, size_t states) {
        const auto both = Automaton::of_length(length, budget).and_then([&](const Automaton& texts) {
            return least.intersect(texts, budget, states);
        });
        return both && fits(*both) ? both : std::nullopt;
    };
    if (auto exact = within(wanted, Automaton::kMaxStates)) return *std::move(exact);

    if (limits.is_strict && wanted.is_bounded()) {
        size_t max =
            std::min({wanted.max, Automaton::kMaxStates - 1, kMaxStrictStates / least.states().size()});
        for (; max >= std::max(wanted.min, kShortestStrictLength); max /= 2) {
            auto shorter = within({wanted.min, max}, 2 * kMaxStrictStates);
            if (shorter && !shorter->empty()) return *std::move(shorter);
        }
    }
    const Count open{.min = wanted.min};
    const std::optional<Automaton> long_enough = within(open, Automaton::kMaxStates);
    relax_length(wanted, long_enough ? open : Count(), relaxed);
    return long_enough.value_or(content);
}

Symbol Scalars::number(const Shape& shape, bool whole) {
    const auto [entry, is_new] = numbers_.try_emplace({shape.limits.number, whole});
    if (is_new) entry->second = number_rule(shape.limits.number, whole);
    return use(entry->second, shape);
}

Scalars::Rule Scalars::number_rule(const NumberRange& range, bool whole) {
    if (range == NumberRange()) return {.symbol = syntax_.any_number(whole)};
    if (Budget& budget = resolver_.spare(); has_room() && budget.spend(256)) {
        const std::optional<Automaton> positive = numerals(range, /*negative=*/false, whole, budget);
        const std::optional<Automaton> negative = numerals(range, /*negative=*/true, whole, budget);
        if (positive && negative && fits(*positive) && fits(*negative))
            return {.symbol =
                        grammar_.add({{syntax_.verbatim(*positive)}, {'-', syntax_.verbatim(*negative)}})};
    }
    if (!range.divisors.empty()) {
        Rule rule = number_rule({range.min, range.max}, whole);
        rule.relaxed.insert("multipleOf");
        return rule;
    }
    Rule rule{.symbol = syntax_.any_number(whole)};
    if (std::isfinite(range.min.value))
        rule.relaxed.insert(range.min.is_exclusive ? "exclusiveMinimum" : "minimum");
    if (std::isfinite(range.max.value))
        rule.relaxed.insert(range.max.is_exclusive ? "exclusiveMaximum" : "maximum");
    return rule;
}

bool Scalars::has_room() const {
    return grammar_.size() < kRoom;
}

bool Scalars::fits(const Automaton& automaton) const {
    size_t bytes = grammar_.size();
    for (const Automaton::State& state : automaton.states()) {
        std::set<size_t> targets;  // Each is one alternative of the state's rule.
        for (const Automaton::Edge& edge : state.edges) targets.insert(edge.to);
        bytes += 24 + 16 * targets.size();
    }
    return bytes <= kRoom;
}

}  // namespace reprise::json_schema
