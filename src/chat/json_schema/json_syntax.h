#pragma once

#include <map>
#include <optional>
#include <string_view>

#include "chat/json_schema/automaton.h"
#include "chat/json_schema/grammar.h"
#include "chat/json_schema/schema.h"
#include "chat/json_schema/value.h"

namespace reprise::json_schema {

/// The rules for how JSON, or a notation like it, is written: its punctuation, white space, strings and
/// numbers.
class JsonSyntax {
public:
    /// `grammar` must outlive this.
    JsonSyntax(RuleSet& grammar, Notation notation);

    /// What may follow an opening bracket or a comma, and precede a closing bracket.
    [[nodiscard]] Symbol space() const { return space_; }
    [[nodiscard]] const Sequence& comma() const { return comma_; }
    [[nodiscard]] const Sequence& colon() const { return colon_; }
    [[nodiscard]] bool sorts_keys() const { return notation_.sorts_keys; }
    [[nodiscard]] bool allows_any_order() const { return notation_.allows_any_order; }

    /// A scalar that is no string, from its text in JSON.
    [[nodiscard]] Sequence word(std::string_view json) const;

    [[nodiscard]] Sequence constant(const Value& value) const;
    Symbol any_number(bool whole);

    [[nodiscard]] Sequence open_string() const;
    [[nodiscard]] Sequence open_key() const;

    /// What follows the opening quote of a string, with the closing one.
    Symbol rest_of_any_string();
    /// The same for a constrained string, or nothing if the notation cannot enforce the constraint.
    std::optional<Symbol> rest_of_string(Count length);
    std::optional<Symbol> rest_of_string(const Automaton& content);
    /// The same for any length. The price is that, without escapes, the string cannot contain the first
    /// character of the closing quote.
    Symbol rest_of_counted_string(Count length);
    /// What follows the opening quote of a key.
    [[nodiscard]] Sequence rest_of_key(std::string_view name) const;
    Symbol rest_of_any_key();
    Symbol rest_of_keys(const Automaton& names);

    /// Matches the automaton's texts literally, with no escapes.
    Symbol verbatim(const Automaton& texts);

private:
    [[nodiscard]] Sequence rest_of_constant(std::string_view text) const;
    std::optional<Symbol> rest_of_raw_string(Count length);
    [[nodiscard]] std::optional<Automaton> until_close_quote(bool inclusive) const;

    /// One of the characters, as it may be written within a string.
    Symbol in_string(const CharSet& characters);
    Symbol escape(const CharSet& characters);
    Symbol beyond_ascii();
    Symbol hex(std::u32string_view digits);
    Symbol follow(const Automaton& automaton, bool is_string);

    RuleSet& grammar_;
    Notation notation_;
    Sequence close_quote_;
    Symbol space_;
    Sequence comma_;
    Sequence colon_;
    std::map<Count, std::optional<Symbol>> raw_strings_;
    std::map<CharSet, Symbol> in_string_;
};

}  // namespace reprise::json_schema
