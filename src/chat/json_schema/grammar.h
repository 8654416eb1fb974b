#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/json_schema/ranges.h"

namespace reprise::json_schema {

/// A grammar symbol: a code point or, above kLastChar, a rule. A UTF-32 string is therefore a sequence of
/// symbols, and `U"[" + item` builds one.
using Symbol = char32_t;
using Sequence = std::u32string;
using Alternatives = std::vector<Sequence>;

/// The characters as one GBNF item.
std::string spell_literal(std::u32string_view characters);

/// A context-free grammar under construction. Equal rules are shared. It tracks which rules can match
/// anything at all, and prints only those, so that generation never reaches a dead end.
///
/// Throws an Error once it is far too large to print.
class RuleSet {
public:
    /// Holds a rule that may refer to itself.
    struct Slot {
        bool is_entered = false;
        std::optional<Symbol> rule;
    };

    Symbol add(Alternatives alternatives);

    /// Like `add`, but with common prefixes factored out, because llama.cpp's grammar matcher follows each
    /// alternative separately.
    Symbol choice(Alternatives alternatives);

    Symbol one_of(const CharSet& characters);

    /// Stands for a rule that is printed elsewhere, and can match.
    Symbol named(std::string name) { return create({.terminal = std::move(name), .can_match = true}); }

    /// `item` must not match the empty text. A count too large to write out is relaxed.
    Symbol repeat(Symbol item, Count count);
    /// The count that `repeat` would enforce now. If `is_strict`, a maximum that is too large is lowered
    /// rather than dropped.
    [[nodiscard]] Count countable(Count count, bool is_strict) const;

    /// A rule that matches nothing. `reason` says why.
    Symbol nothing(std::string reason);

    /// Declares a rule that is defined later. `reason` says why it matches nothing, if it turns out to
    /// recurse without end.
    Symbol declare(std::string reason);
    void define(Symbol rule, Symbol meaning);

    /// Returns the slot's rule, calling `make` the first time. A call from within `make` makes the rule
    /// recursive.
    template <class Make>
    Symbol once(Slot& slot, std::string_view reason, Make make) {
        if (!slot.rule && slot.is_entered) slot.rule = declare(std::string(reason));
        if (slot.rule) return *slot.rule;
        slot.is_entered = true;
        const Symbol made = make();
        if (slot.rule) define(*slot.rule, made);
        return *(slot.rule = slot.rule.value_or(made));
    }

    [[nodiscard]] bool can_match(Symbol symbol) const {
        return symbol <= kLastChar || rule(symbol).can_match;
    }

    /// False only if the symbol can never match. In contrast, `can_match` is false for a recursive rule until
    /// that is complete.
    [[nodiscard]] bool may_match(Symbol symbol) const {
        return can_match(symbol) || !rule(symbol).is_nothing;
    }
    [[nodiscard]] std::string why_not(Symbol symbol) const;

    /// The approximate size in bytes of all rules when printed, but for the exempt ones.
    [[nodiscard]] size_t size() const { return size_ - exempt_size_; }

    /// Rules that only allow more orders have a room of their own, so that they never cost a keyword its
    /// rules.
    void exempt(size_t bytes) { exempt_size_ += bytes; }
    [[nodiscard]] size_t exempt_size() const { return exempt_size_; }

    /// Returns a name for the symbol, and has `print` include its rule and every rule that it uses.
    std::string keep(Symbol symbol);
    [[nodiscard]] std::string print() const;

private:
    struct Rule {
        Alternatives alternatives;
        std::string terminal;        ///< A class of characters or a name, in place of alternatives.
        std::optional<Count> count;  ///< Set for a repetition, whose only alternative is its item.
        std::string reason;
        bool can_match = false;
        bool is_nothing = false;
        /// For each alternative, how many of its symbols cannot match yet.
        std::vector<size_t> blockers;
        std::vector<std::pair<Symbol, size_t>> blocked;  ///< The rules and alternatives that wait for this.
    };

    Symbol create(Rule made);
    void fill(Symbol symbol, Alternatives alternatives);
    void mark_matching(Symbol symbol);
    void grow(size_t bytes);
    Sequence factor(std::span<const Sequence> sorted, size_t from);
    Symbol plain_repeat(Symbol item, Count count);

    [[nodiscard]] std::string print_body(const Rule& printed, std::vector<Symbol>& needed) const;
    [[nodiscard]] std::string print_sequence(std::u32string_view sequence, std::vector<Symbol>& needed) const;

    Rule& rule(Symbol symbol) { return rules_[symbol - kLastChar - 1]; }
    [[nodiscard]] const Rule& rule(Symbol symbol) const { return rules_[symbol - kLastChar - 1]; }

    std::vector<Rule> rules_;
    std::map<Alternatives, Symbol> by_alternatives_;
    std::map<CharSet, Symbol> by_characters_;
    std::map<std::pair<Symbol, Count>, Symbol> by_repeat_;
    std::vector<Symbol> kept_;
    size_t size_ = 0;
    size_t exempt_size_ = 0;
    size_t repeats_ = 0;  ///< The number of copies that the matcher makes to expand repetitions.
};

}  // namespace reprise::json_schema
