#include "schema/json_syntax.h"

#include <utility>
#include <vector>

#include "schema/numbers.h"
#include "schema/text.h"

namespace reprise::schema {
namespace {

constexpr size_t kMaxIndent = 40;
constexpr std::u32string_view kHexDigits = U"0123456789abcdef";

CharSet without_surrogates(const CharSet& characters) {
    return characters & ~CharSet{{0xD800, 0xDFFF}};
}

}  // namespace

JsonSyntax::JsonSyntax(Grammar& grammar)
    : grammar_(grammar),
      space_(grammar.add(
          {U"", U" ", {'\n', grammar.repeat(grammar.one_of(CharSet::of(U" \t")), {.max = kMaxIndent})}})),
      blank_(grammar.add({U"", U" "})) {}

Sequence JsonSyntax::constant(const Value& value) const {
    if (value.type == Type::string) return decode(quote(value.text));
    if (value.type != Type::array && value.type != Type::object) return decode(value.text);
    const bool is_object = value.type == Type::object;
    Sequence text{is_object ? U'{' : U'[', space_};
    for (const Value& child : value.children) {
        if (&child != value.children.data()) text += comma();
        if (is_object) text += decode(quote(child.key)) + colon();
        text += constant(child);
    }
    if (!value.children.empty()) text += space_;
    return text + (is_object ? U'}' : U']');
}

Symbol JsonSyntax::any_number(bool whole) {
    const auto maybe = [&](Sequence sequence) { return grammar_.add({U"", std::move(sequence)}); };
    const auto digits = [&](Count count) { return grammar_.repeat(grammar_.one_of({{'0', '9'}}), count); };
    const Sequence integer{
        maybe(U"-"), grammar_.add({U"0", {grammar_.one_of({{'1', '9'}}), digits({.max = kMaxDigits - 1})}})};
    if (whole) return grammar_.add({integer});
    // A positive exponent of three digits could make infinity of it.
    const Symbol power = grammar_.add({{'-', digits({1, 3})}, {maybe(U"+"), digits({1, 2})}});
    return grammar_.add({integer + maybe({'.', digits({1, kMaxDigits})}) +
                         maybe({grammar_.one_of(CharSet::of(U"eE")), power})});
}

Symbol JsonSyntax::rest_of_string(Count length) {
    return grammar_.add({{grammar_.repeat(in_string(CharSet::all()), length), '"'}});
}

Symbol JsonSyntax::rest_of_string(const Automaton& content) {
    return follow(content, /*is_string=*/true);
}

Symbol JsonSyntax::verbatim(const Automaton& texts) {
    return follow(texts, /*is_string=*/false);
}

/// A rule for each state. Equal rules are shared, which merges the states that lie on no cycle.
Symbol JsonSyntax::follow(const Automaton& automaton, bool is_string) {
    std::vector<Grammar::Slot> slots(automaton.states().size());
    const auto rule_of = [&](this const auto& self, size_t index) -> Symbol {
        return grammar_.once(slots[index], "", [&] {
            const Automaton::State& state = automaton.states()[index];
            std::map<Symbol, std::vector<CharRange>> ways;
            for (const auto& [on, to] : state.edges) ways[self(to)].push_back(on);
            Alternatives alternatives;
            for (auto& [next, ranges] : ways) {
                const CharSet on(std::move(ranges));
                alternatives.push_back({is_string ? in_string(on) : grammar_.one_of(on), next});
            }
            if (state.accepts) alternatives.emplace_back(is_string ? U"\"" : U"");
            return grammar_.add(std::move(alternatives));
        });
    };
    return rule_of(0);
}

Symbol JsonSyntax::in_string(const CharSet& characters) {
    if (const auto known = in_string_.find(characters); known != in_string_.end()) return known->second;
    const CharSet special{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
    Alternatives spellings{{grammar_.one_of(without_surrogates(characters & ~special))}};
    if (const Symbol escaped = escape(characters); grammar_.can_match(escaped))
        spellings.push_back({'\\', escaped});
    return in_string_[characters] = grammar_.add(std::move(spellings));
}

/// What follows the backslash. A narrow class gets no needless escapes: each is one more way to follow.
Symbol JsonSyntax::escape(const CharSet& characters) {
    const bool is_wide = (~characters & without_surrogates({{0x80, kLastChar}})).empty();
    constexpr std::u32string_view kEscaped = U"\"\\\b\f\n\r\t/";
    constexpr std::u32string_view kLetters = U"\"\\bfnrt/";
    std::u32string letters;
    for (size_t i = 0; i < kEscaped.size(); ++i) {
        if (characters.has(kEscaped[i]) && (is_wide || kEscaped[i] != '/')) letters += kLetters[i];
    }
    Alternatives escapes{{grammar_.one_of(CharSet::of(letters))}};
    for (char32_t row = 0; row < (characters == CharSet::all() ? 8 : 2); ++row) {
        std::u32string columns;
        for (char32_t column = 0; column < 16; ++column) {
            if (characters.has(16 * row + column)) columns += kHexDigits[column];
        }
        escapes.push_back({'u', '0', '0', kHexDigits[row], hex(columns)});
    }
    if (is_wide) escapes.push_back({'u', beyond_ascii()});
    return grammar_.choice(std::move(escapes));
}

/// The digits of a `\u` escape from U+0080 on. A surrogate comes only in a pair.
Symbol JsonSyntax::beyond_ascii() {
    const Symbol any = hex(kHexDigits);
    const Symbol d = hex(U"d");
    return grammar_.choice({{'0', '0', hex(U"89abcdef"), any},
                            {'0', hex(U"123456789abcdef"), any, any},
                            {hex(U"123456789abcef"), any, any, any},
                            {d, hex(U"01234567"), any, any},
                            {d, hex(U"89ab"), any, any, '\\', 'u', d, hex(U"cdef"), any, any}});
}

/// One of the digits, in either case.
Symbol JsonSyntax::hex(std::u32string_view digits) {
    std::u32string both(digits);
    for (const char32_t digit : digits) both += digit >= 'a' ? digit - 'a' + 'A' : digit;
    return grammar_.one_of(CharSet::of(both));
}

}  // namespace reprise::schema
