#pragma once

#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "schema/grammar.h"
#include "schema/json_syntax.h"
#include "schema/resolver.h"

namespace reprise::schema {

/// Makes the rules for strings and numbers, and relaxes those that would be too large.
class Scalars {
public:
    /// All three must outlive this.
    Scalars(Grammar& grammar, JsonSyntax& syntax, Resolver& resolver)
        : grammar_(grammar), syntax_(syntax), resolver_(resolver) {}

    /// What follows the opening quote.
    Symbol rest_of_string(const Limits& limits);
    Symbol number(const NumberRange& range, bool whole);

    /// The contents of the strings that the limits allow.
    Automaton strings(const Limits& limits);

    /// Whether the grammar has room for rules that could be done without, or for those of the automaton.
    [[nodiscard]] bool has_room() const;
    [[nodiscard]] bool fits(const Automaton& automaton) const;

private:
    using Sources = std::set<std::string_view>;

    bool is_certain(const Limits& limits);

    Grammar& grammar_;
    JsonSyntax& syntax_;
    Resolver& resolver_;
    std::map<std::tuple<Sources, Sources, Count>, Symbol> strings_;
    std::map<std::pair<NumberRange, bool>, Symbol> numbers_;
};

}  // namespace reprise::schema
