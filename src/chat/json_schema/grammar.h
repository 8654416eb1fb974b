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

/// A character, or above the last of them a rule. So a string is a sequence, and `U"[" + item` makes one.
using Symbol = char32_t;
using Sequence = std::u32string;
using Alternatives = std::vector<Sequence>;

/// The characters as one GBNF item.
std::string spell_literal(std::u32string_view characters);

/// A context-free grammar in the making. Equal rules are one rule. It knows which rules can match anything
/// at all, and prints only those, so that an answer never meets a dead end.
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

    /// Like `add`, but with common beginnings factored out: the matcher follows each alternative separately.
    Symbol choice(Alternatives alternatives);

    Symbol one_of(const CharSet& characters);

    /// `item` must not match the empty text. A count too large to write out is relaxed.
    Symbol repeat(Symbol item, Count count);
    /// The count that `repeat` would enforce now. One that `is_strict` gets a lower maximum rather than none.
    [[nodiscard]] Count countable(Count count, bool is_strict) const;

    /// A rule that matches nothing. `reason` says why.
    Symbol nothing(std::string reason);

    /// A rule to be defined later. `reason` says why it matches nothing, should it need itself to match.
    Symbol declare(std::string reason);
    void define(Symbol rule, Symbol meaning);

    /// The slot's rule, which `make` gives the first time. Asking again from within `make` is recursion.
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

    /// False only if it never will. `can_match` is false for a recursive rule until that is complete.
    [[nodiscard]] bool may_match(Symbol symbol) const {
        return can_match(symbol) || !rule(symbol).is_nothing;
    }
    [[nodiscard]] std::string why_not(Symbol symbol) const;

    /// About the bytes that all rules would take in print.
    [[nodiscard]] size_t size() const { return size_; }

    /// A name for the symbol. `print` will give its rule, and all that it needs.
    std::string keep(Symbol symbol);
    [[nodiscard]] std::string print() const;

private:
    struct Rule {
        Alternatives alternatives;
        std::string terminal;        ///< A class of characters, in place of alternatives.
        std::optional<Count> count;  ///< Of a repeat, whose only alternative is its item.
        std::string reason;
        bool can_match = false;
        bool is_nothing = false;
        std::vector<size_t> blockers;  ///< For each alternative, its symbols that cannot match yet.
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
    size_t repeats_ = 0;  ///< The copies that the matcher will make.
};

}  // namespace reprise::json_schema
