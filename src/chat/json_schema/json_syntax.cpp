#include "chat/json_schema/json_syntax.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "chat/json_schema/numbers.h"
#include "chat/json_schema/value.h"

namespace reprise::json_schema {
namespace {

constexpr size_t kMaxIndent = 40;

/// Without escapes, each character of the length takes a rule for each character of the closing quote.
constexpr size_t kMaxRawLength = 128;
constexpr size_t kRawSteps = 1'000'000;

constexpr std::u32string_view kHexDigits = U"0123456789abcdef";

CharSet without_surrogates(const CharSet& characters) {
    return characters & ~CharSet{{0xD800, 0xDFFF}};
}

Symbol any_space(RuleSet& grammar) {
    return grammar.add(
        {U"", U" ", {'\n', grammar.repeat(grammar.one_of(CharSet::of(U" \t")), {.max = kMaxIndent})}});
}

/// The unquoted keys that cannot be confused with the punctuation around them.
std::optional<Automaton> bare_keys(Budget& budget) {
    return Automaton::explore(false, budget, [](bool has_begun, auto go) {
        for (const CharRange on : {CharRange{'-', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}, {0xA1, 0xD7FF}})
            go(on, true);
        return has_begun;
    });
}

}  // namespace

JsonSyntax::JsonSyntax(RuleSet& grammar, Notation notation)
    : grammar_(grammar),
      notation_(std::move(notation)),
      close_quote_(decode(notation_.close_quote)),
      space_(notation_.comma.empty() ? any_space(grammar) : grammar.add({U""})),
      comma_(notation_.comma.empty() ? Sequence{',', space_} : decode(notation_.comma)),
      colon_(notation_.comma.empty() ? Sequence{':', grammar.add({U"", U" "})} : decode(notation_.colon)) {}

Sequence JsonSyntax::word(std::string_view json) const {
    if (json == "true" && notation_.has_python_booleans) return U"True";
    if (json == "false" && notation_.has_python_booleans) return U"False";
    if (json == "null" && notation_.has_python_null) return U"None";
    return decode(json);
}

Sequence JsonSyntax::constant(const Value& value) const {
    if (value.type == Type::string) return open_string() + rest_of_constant(value.text);
    if (value.type != Type::array && value.type != Type::object) return word(value.text);
    const bool is_object = value.type == Type::object;
    std::vector<const Value*> children;
    children.reserve(value.children.size());
    for (const Value& child : value.children) children.push_back(&child);
    if (is_object && sorts_keys()) std::ranges::sort(children, {}, &Value::key);

    Sequence text{is_object ? U'{' : U'[', space_};
    for (const Value* child : children) {
        if (child != children.front()) text += comma();
        if (is_object) text += open_key() + rest_of_key(child->key) + colon();
        text += constant(*child);
    }
    if (!children.empty()) text += space_;
    return text + (is_object ? U'}' : U']');
}

Sequence JsonSyntax::rest_of_constant(std::string_view text) const {
    if (!notation_.has_escapes) return decode(text) + close_quote_;
    const Sequence quoted = decode(quote(text));
    Sequence rest;
    for (const Symbol character : quoted.substr(1, quoted.size() - 2)) {
        if (character == '\'' && close_quote_ == U"'") rest += '\\';
        rest += character;
    }
    return rest + close_quote_;
}

Sequence JsonSyntax::open_string() const {
    return decode(notation_.open_quote);
}

Sequence JsonSyntax::open_key() const {
    return notation_.has_bare_keys ? Sequence() : open_string();
}

Sequence JsonSyntax::rest_of_key(std::string_view name) const {
    return notation_.has_bare_keys ? decode(name) : rest_of_constant(name);
}

Symbol JsonSyntax::rest_of_any_key() {
    return notation_.has_bare_keys ? rest_of_keys(Automaton::anything()) : rest_of_any_string();
}

Symbol JsonSyntax::rest_of_keys(const Automaton& names) {
    if (!notation_.has_bare_keys) return rest_of_string(names).value_or(grammar_.add({}));
    Budget budget(kRawSteps);
    const auto bare =
        bare_keys(budget).and_then([&](const Automaton& keys) { return names.intersect(keys, budget); });
    return bare ? verbatim(*bare) : grammar_.add({});
}

Symbol JsonSyntax::any_number(bool whole) {
    const auto maybe = [&](Sequence sequence) { return grammar_.add({U"", std::move(sequence)}); };
    const auto digits = [&](Count count) { return grammar_.repeat(grammar_.one_of({{'0', '9'}}), count); };
    const Sequence integer{
        maybe(U"-"), grammar_.add({U"0", {grammar_.one_of({{'1', '9'}}), digits({.max = kMaxDigits - 1})}})};
    if (whole) return grammar_.add({integer});
    // A positive exponent of three digits could overflow to infinity.
    const Symbol power = grammar_.add({{'-', digits({1, 3})}, {maybe(U"+"), digits({1, 2})}});
    return grammar_.add({integer + maybe({'.', digits({1, kMaxDigits})}) +
                         maybe({grammar_.one_of(CharSet::of(U"eE")), power})});
}

Symbol JsonSyntax::rest_of_any_string() {
    const std::optional<Symbol> rest = rest_of_string(Count());
    return rest ? *rest : grammar_.nothing("its quote is too long");
}

std::optional<Symbol> JsonSyntax::rest_of_string(Count length) {
    if (notation_.has_escapes) return rest_of_counted_string(length);
    const auto [entry, is_new] = raw_strings_.try_emplace(length);
    if (is_new) entry->second = rest_of_raw_string(length);
    return entry->second;
}

std::optional<Symbol> JsonSyntax::rest_of_string(const Automaton& content) {
    if (notation_.has_escapes) return follow(content, /*is_string=*/true);
    Budget budget(kRawSteps);
    return until_close_quote(/*inclusive=*/false)
        .and_then([&](const Automaton& texts) { return content.intersect(texts, budget); })
        .transform([&](const Automaton& texts) { return grammar_.add({verbatim(texts) + close_quote_}); });
}

Symbol JsonSyntax::rest_of_counted_string(Count length) {
    const Sequence mark = close_quote_.substr(close_quote_.find_first_not_of(U" \t\r\n"), 1);
    const Symbol character = notation_.has_escapes ? in_string(CharSet::all())
                                                   : grammar_.one_of(without_surrogates(~CharSet::of(mark)));
    return grammar_.add({grammar_.repeat(character, length) + close_quote_});
}

std::optional<Symbol> JsonSyntax::rest_of_raw_string(Count length) {
    if (length == Count()) {
        return until_close_quote(/*inclusive=*/true).transform([&](const Automaton& texts) {
            return verbatim(texts);
        });
    }
    if ((length.is_bounded() ? length.max : length.min) > kMaxRawLength) return std::nullopt;
    Budget budget(kRawSteps);
    return Automaton::of_length(length, budget).and_then([&](const Automaton& texts) {
        return rest_of_string(texts);
    });
}

std::optional<Automaton> JsonSyntax::until_close_quote(bool inclusive) const {
    Budget budget(kRawSteps);
    return Automaton::until(close_quote_.substr(close_quote_.find_first_not_of(U" \t\r\n")), inclusive,
                            budget);
}

Symbol JsonSyntax::verbatim(const Automaton& texts) {
    return follow(texts, /*is_string=*/false);
}

/// A rule for each state. Equal rules are shared, which merges the states that lie on no cycle.
Symbol JsonSyntax::follow(const Automaton& automaton, bool is_string) {
    std::vector<RuleSet::Slot> slots(automaton.states().size());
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
            if (state.accepts) alternatives.emplace_back(is_string ? close_quote_ : U"");
            return grammar_.add(std::move(alternatives));
        });
    };
    return rule_of(0);
}

Symbol JsonSyntax::in_string(const CharSet& characters) {
    if (const auto known = in_string_.find(characters); known != in_string_.end()) return known->second;
    const CharSet special{{0, 0x1F}, {close_quote_[0], close_quote_[0]}, {'\\', '\\'}};
    Alternatives spellings{{grammar_.one_of(without_surrogates(characters & ~special))}};
    if (const Symbol escaped = escape(characters); grammar_.can_match(escaped))
        spellings.push_back({'\\', escaped});
    return in_string_[characters] = grammar_.add(std::move(spellings));
}

/// What follows the backslash. A narrow class gets no optional escapes, because each is another path for the
/// matcher.
Symbol JsonSyntax::escape(const CharSet& characters) {
    const bool is_wide = (~characters & without_surrogates({{0x80, kLastChar}})).empty();
    constexpr std::u32string_view kEscaped = U"\"\\\b\f\n\r\t/";
    constexpr std::u32string_view kLetters = U"\"\\bfnrt/";
    std::u32string letters = close_quote_ == U"'" && characters.has('\'') ? U"'" : U"";
    for (size_t i = 0; i < kEscaped.size(); ++i) {
        if (characters.has(kEscaped[i]) && (is_wide || kEscaped[i] != '/')) letters += kLetters[i];
    }
    Alternatives escapes{{grammar_.one_of(CharSet::of(letters))}};
    for (char32_t row = 0; row < (characters == CharSet::all() ? 8U : 2U); ++row) {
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

}  // namespace reprise::json_schema
