#pragma once

#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "chat/json_schema/grammar.h"
#include "chat/json_schema/json_syntax.h"
#include "chat/json_schema/resolver.h"

namespace reprise::json_schema {

/// Makes the rules for strings and numbers, and relaxes those that would be too large.
class Scalars {
public:
    /// The three arguments must outlive this.
    Scalars(RuleSet& grammar, JsonSyntax& syntax, Resolver& resolver)
        : grammar_(grammar), syntax_(syntax), resolver_(resolver) {}

    /// What follows the opening quote.
    Symbol rest_of_string(const Shape& shape);
    Symbol number(const Shape& shape, bool whole);
    /// The contents of the strings that the shape allows.
    Automaton strings(const Shape& shape);

    /// Whether the grammar has room for more optional rules, or for the rules of this automaton.
    [[nodiscard]] bool has_room() const;
    [[nodiscard]] bool fits(const Automaton& automaton) const;

private:
    using Sources = std::set<std::string_view>;

    using Keywords = std::set<std::string_view>;

    /// A rule that shapes with equal limits share, and the keywords that it relaxes for each.
    struct Rule {
        Symbol symbol = 0;
        Keywords relaxed;
    };

    Symbol use(const Rule& rule, const Shape& shape);
    Rule string_rule(const Limits& limits);
    Rule length_rule(const Limits& limits, Keywords relaxed);
    Automaton content_of(const Limits& limits, Keywords& relaxed);
    Automaton with_length(const Automaton& content, const Limits& limits, Keywords& relaxed);
    Rule number_rule(const NumberRange& range, bool whole);

    RuleSet& grammar_;
    JsonSyntax& syntax_;
    Resolver& resolver_;
    std::map<std::tuple<Sources, Sources, Count, bool>, Rule> strings_;
    std::map<std::pair<NumberRange, bool>, Rule> numbers_;
};

}  // namespace reprise::json_schema
