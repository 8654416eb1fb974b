// The part of the Converter that makes the rules for objects.

#include <algorithm>
#include <ranges>
#include <set>

#include "chat/json_schema/converter.h"
#include "chat/json_schema/value.h"

namespace reprise::json_schema {
namespace {

/// At a key, the grammar matcher follows one path for each optional property that could come next.
constexpr size_t kMaxRun = 100;

/// Counting properties takes a rule for each property and each count.
constexpr size_t kMaxCountingRules = 1000;

constexpr size_t kMaxNameClasses = 32;
constexpr size_t kMaxSequence = 1000;

/// Names that match the same patterns of `patternProperties`.
struct NameClass {
    Automaton names;
    std::set<std::string_view> matched;
};

/// Names that would need too large an automaton are left out.
std::vector<NameClass> split(const std::vector<NameClass>& classes, const Automaton& by,
                             std::string_view source, Budget& budget) {
    std::vector<NameClass> parts;
    if (!budget.spend(by.states().size())) return parts;
    const Automaton others = by.complement();
    for (const auto& [names, matched] : classes | std::views::take(kMaxNameClasses)) {
        if (auto outside = names.intersect(others, budget); outside && !outside->empty())
            parts.emplace_back(*std::move(outside), matched);
        if (auto inside = names.intersect(by, budget); inside && !inside->empty())
            parts.emplace_back(*std::move(inside), matched).matched.insert(source);
    }
    return parts;
}

}  // namespace

bool invites_others(const Shape& shape) {
    return std::ranges::any_of(shape.nodes, &Node::other_properties) ||
           std::ranges::none_of(shape.nodes, &Node::lists_properties);
}

Sequence Converter::object(const Shape& shape) {
    Count count = shape.limits.members;
    if (count.empty()) return {nothing(shape, "minProperties is above maxProperties")};
    std::vector<Member> members;
    std::vector<std::u32string> names;
    auto listed = resolver_.names(shape);
    if (syntax_.sorts_keys()) std::ranges::sort(listed);
    for (const auto& [name, is_required] : listed) {
        const Symbol rule = resolver_.admits_name(shape, name)
                                ? value(resolver_.property(shape, name))
                                : nothing(shape, "propertyNames forbids a name");
        members.emplace_back(syntax_.rest_of_key(name) + syntax_.colon() + rule, is_required);
        names.push_back(decode(name));
    }
    const auto required = static_cast<size_t>(std::ranges::count_if(members, &Member::is_required));
    if (required > count.max) return {nothing(shape, "more are required than maxProperties")};
    const Symbol other = other_member(shape, names, invites_others(shape) || count.min > members.size());

    count = countable_members(shape, members, other);
    if (syntax_.allows_any_order() && count.min <= 1 && !count.is_bounded())
        return members_in_any_order(members, other, /*may_be_empty=*/required == 0 && count.min == 0);
    const Symbol impossible =
        count == Count() ? grammar_.add({}) : nothing(shape, "too few properties are possible");
    return members_in_order(shorten_runs(std::move(members)), other, count, impossible);
}

/// The part of `minProperties` and `maxProperties` that needs enforcing and can be enforced.
Count Converter::countable_members(const Shape& shape, const std::vector<Member>& members, Symbol other) {
    const auto required = static_cast<size_t>(std::ranges::count_if(members, &Member::is_required));
    const bool has_others = grammar_.may_match(other);
    Count wanted = shape.limits.members;
    if (wanted.min <= required) wanted.min = 0;
    if (!has_others && wanted.max >= members.size()) wanted.max = Count::kUnbounded;

    Count count = has_others ? grammar_.countable(wanted, shape.limits.is_strict) : wanted;
    const size_t counted = std::min(members.size(), count.is_bounded() ? count.max : count.min);
    const size_t rules = members.size() * counted;
    if (members.size() > kMaxRun || rules > kMaxCountingRules || (rules > 0 && !scalars_.has_room()))
        count = {};
    resolver_.relax_count("Properties", wanted, count, shape.where());
    // Two other properties may have the same name, and then count as one.
    if (has_others && wanted.min > required + 1) resolver_.relax("minProperties", shape.where());
    return count;
}

/// Replaces each long run of optional members by one member that accepts them in any order, so that they
/// share one trie.
std::vector<Member> Converter::shorten_runs(std::vector<Member> members) {
    std::vector<Member> shorter;
    const auto both_optional = [](const Member& a, const Member& b) {
        return !a.is_required && !b.is_required;
    };
    for (const auto run : members | std::views::chunk_by(both_optional)) {
        if (run.size() <= kMaxRun) {
            shorter.insert(shorter.end(), run.begin(), run.end());
            continue;
        }
        const Symbol any =
            grammar_.choice(run | std::views::transform(&Member::text) | std::ranges::to<Alternatives>());
        shorter.push_back(
            {.text = {any, grammar_.repeat(grammar_.add({syntax_.comma() + syntax_.open_key() + any}), {})}});
    }
    return shorter;
}

/// Works backwards, keeping what may follow for each number of members written so far. Required members form
/// one flat sequence, so that the branches of a union can share their prefixes.
Sequence Converter::members_in_order(const std::vector<Member>& members, Symbol other, Count count,
                                     Symbol impossible) {
    const Sequence next_key = syntax_.comma() + syntax_.open_key();
    const Sequence close{syntax_.space(), '}'};
    const size_t top = std::min(members.size(), count.is_bounded() ? count.max : count.min);

    std::vector<Sequence> from_key(top + 1, {impossible});  // The rest, from after a key's opening quote.
    for (size_t written = 0; written <= top && written < count.max && grammar_.may_match(other); ++written) {
        from_key[written] = {other,
                             grammar_.repeat(grammar_.add({next_key + other}), count.after(written + 1))};
        from_key[written] += close;
    }

    bool may_end = true;
    for (const auto& [text, is_required] : members | std::views::reverse) {
        for (size_t written = 0; written <= top && written < count.max; ++written) {
            const size_t then = std::min(written + 1, top);
            if (!is_required || from_key[then].size() > kMaxSequence)
                from_key[then] = {grammar_.add({from_key[then]})};
            Sequence rest = next_key + from_key[then];
            if (may_end && then >= count.min) rest = {grammar_.add({rest, close})};
            // The alternative that skips the member comes first, so that an error never blames an optional
            // member.
            from_key[written] =
                is_required ? text + rest : Sequence{grammar_.add({from_key[written], text + rest})};
        }
        may_end = may_end && !is_required;
    }
    const Sequence open{'{', syntax_.space()};
    if (may_end && count.min == 0) return open + grammar_.add({syntax_.open_key() + from_key[0], U"}"});
    return open + syntax_.open_key() + from_key[0];
}

Sequence Converter::members_in_any_order(const std::vector<Member>& members, Symbol other,
                                         bool may_be_empty) {
    const Symbol some = in_any_order(grammar_, members, other, syntax_.comma() + syntax_.open_key());
    const Sequence open{'{', syntax_.space()};
    const Sequence rest = syntax_.open_key() + Sequence{some, syntax_.space(), '}'};
    return may_be_empty ? open + grammar_.add({rest, U"}"}) : open + rest;
}

/// A member whose name is none of `taken`. Unless `is_open`, it must match one of `patternProperties`.
Symbol Converter::other_member(const Shape& shape, const std::vector<std::u32string>& taken, bool is_open) {
    std::set<std::string_view> sources;
    for (const Node* node : shape.nodes) {
        resolver_.spend(node->pattern_properties.size());
        for (const auto& [source, schema] : node->pattern_properties) sources.insert(source);
    }
    const auto value_for = [&](const std::set<std::string_view>& matched) {
        return value(resolver_.other_property(shape, matched));
    };
    if (sources.empty() && (!is_open || !grammar_.may_match(value_for({})))) return grammar_.add({});
    if (sources.empty() && taken.empty() && resolver_.property_names(shape).empty())
        return grammar_.add({syntax_.rest_of_any_key() + syntax_.colon() + value_for({})});

    Budget& budget = resolver_.spare();
    const std::optional<Automaton> listed = Automaton::of_words(taken, budget);
    if (!listed) return grammar_.add({});
    std::vector<NameClass> classes;
    for (const Automaton& names : allowed_names(shape)) {
        if (auto unlisted = names.intersect(listed->complement(), budget))
            classes.emplace_back(*std::move(unlisted));
    }
    for (const std::string_view source : sources) {
        const Pattern& pattern = resolver_.pattern(source);
        if (!pattern.is_exact) resolver_.relax("patternProperties", shape.where());
        classes = split(classes, pattern.texts, source, budget);
    }

    Alternatives forms;
    for (const auto& [names, matched] : classes) {
        if ((!is_open && matched.empty()) || !scalars_.fits(names)) continue;
        const Symbol rule = value_for(matched);
        if (grammar_.may_match(rule)) forms.push_back(syntax_.rest_of_keys(names) + syntax_.colon() + rule);
    }
    return grammar_.add(std::move(forms));
}

/// What each branch of `propertyNames` allows.
std::vector<Automaton> Converter::allowed_names(const Shape& shape) {
    std::vector<Automaton> branches;
    for (const Nodes& nodes :
         resolver_.expand(resolver_.property_names(shape)) | std::views::take(kMaxNameClasses)) {
        const Shape name = resolver_.merge(nodes);
        relax_overlap(name);
        if (const auto constants = resolver_.constants(name)) {
            std::vector<std::u32string> words;
            for (const Value* constant : *constants) {
                if (constant->type == Type::string) words.push_back(decode(constant->text));
            }
            if (auto listed = Automaton::of_words(words, resolver_.spare()))
                branches.push_back(*std::move(listed));
        } else if (name.limits.types.has(Type::string)) {
            resolver_.relax_unenforced(name, {Type::string});
            branches.push_back(scalars_.strings(name));
        }
    }
    return branches;
}

}  // namespace reprise::json_schema
