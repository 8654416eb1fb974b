#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "schema/automaton.h"
#include "schema/grammar.h"
#include "schema/value.h"

namespace reprise::schema {

/// The rules for how JSON is written: its punctuation, white space, strings and numbers.
class JsonSyntax {
public:
    /// `grammar` must outlive this.
    explicit JsonSyntax(Grammar& grammar);

    /// What may follow an opening bracket or a comma, and precede a closing bracket.
    [[nodiscard]] Symbol space() const { return space_; }
    [[nodiscard]] Sequence comma() const { return {',', space_}; }
    [[nodiscard]] Sequence colon() const { return {':', blank_}; }

    [[nodiscard]] Sequence constant(const Value& value) const;
    Symbol any_number(bool whole);

    /// What follows the opening quote of a string, with the closing one.
    Symbol rest_of_string(Count length);
    Symbol rest_of_string(const Automaton& content);

    /// The automaton's texts as they are, with no escapes.
    Symbol verbatim(const Automaton& texts);

private:
    /// One of the characters, as it may be written within a string.
    Symbol in_string(const CharSet& characters);
    Symbol escape(const CharSet& characters);
    Symbol beyond_ascii();
    Symbol hex(std::u32string_view digits);
    Symbol follow(const Automaton& automaton, bool is_string);

    Grammar& grammar_;
    Symbol space_;
    Symbol blank_;
    std::map<CharSet, Symbol> in_string_;
};

}  // namespace reprise::schema
