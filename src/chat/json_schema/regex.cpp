#include "chat/json_schema/regex.h"

#include <algorithm>
#include <array>
#include <exception>
#include <string>
#include <utility>

#include "chat/json_schema/value.h"

namespace reprise::json_schema {
namespace {

constexpr size_t kMaxNesting = 64;

constexpr std::u32string_view kRegexDigits = U"0123456789";

using enum Term::Kind;

struct Malformed : std::exception {};

Term one_of(CharSet characters) {
    return {.kind = character, .characters = std::move(characters)};
}

CharSet single(char32_t character) {
    return {{character, character}};
}

CharSet decimal_digits() {
    constexpr auto kZeros = std::to_array<char32_t>(
        {0x0030,  0x0660,  0x06F0,  0x07C0,  0x0966,  0x09E6,  0x0A66,  0x0AE6,  0x0B66,  0x0BE6,
         0x0C66,  0x0CE6,  0x0D66,  0x0DE6,  0x0E50,  0x0ED0,  0x0F20,  0x1040,  0x1090,  0x17E0,
         0x1810,  0x1946,  0x19D0,  0x1A80,  0x1A90,  0x1B50,  0x1BB0,  0x1C40,  0x1C50,  0xA620,
         0xA8D0,  0xA900,  0xA9D0,  0xA9F0,  0xAA50,  0xABF0,  0xFF10,  0x104A0, 0x10D30, 0x11066,
         0x110F0, 0x11136, 0x111D0, 0x112F0, 0x11450, 0x114D0, 0x11650, 0x116C0, 0x11730, 0x118E0,
         0x11950, 0x11C50, 0x11D50, 0x11DA0, 0x11F50, 0x16A60, 0x16AC0, 0x16B50, 0x1D7CE, 0x1D7D8,
         0x1D7E2, 0x1D7EC, 0x1D7F6, 0x1E140, 0x1E2F0, 0x1E4F0, 0x1E950, 0x1FBF0});
    std::vector<CharRange> ranges;
    ranges.reserve(kZeros.size());
    for (const char32_t zero : kZeros) ranges.push_back({zero, zero + 9});
    return CharSet(std::move(ranges));
}

/// The class `\d`, `\w` or `\s`. Validators in Python, .NET and Rust give them their Unicode meanings. The
/// Unicode `\w` is over-approximated here, which only makes `\W` narrower.
CharSet named_class(char32_t letter, bool is_unicode) {
    if (letter == 'd') return is_unicode ? decimal_digits() : CharSet{{'0', '9'}};
    if (letter == 'w') {
        const CharSet ascii{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
        return is_unicode ? ascii | CharSet{{0x80, kLastChar}} : ascii;
    }
    return CharSet{{'\t', '\r'}, {0x2000, 0x200A}} |
           CharSet::of(U" \u00A0\u1680\u2028\u2029\u202F\u205F\u3000") |
           (is_unicode ? CharSet{{0x1C, 0x1F}, {0x85, 0x85}} : single(0xFEFF));
}

/// The ASCII part of a Unicode property.
std::optional<CharSet> ascii_of_property(std::u32string_view name) {
    if (name == U"L" || name == U"Letter" || name == U"Alphabetic") return CharSet{{'A', 'Z'}, {'a', 'z'}};
    if (name == U"Lu") return CharSet{{'A', 'Z'}};
    if (name == U"Ll") return CharSet{{'a', 'z'}};
    if (name == U"N" || name == U"Nd" || name == U"Number") return CharSet{{'0', '9'}};
    if (name == U"P") return CharSet::of(U"!\"#%&'()*,-./:;?@[\\]_{}");
    if (name == U"S") return CharSet::of(U"$+<=>^`|~");
    if (name == U"Z" || name == U"Zs") return single(' ');
    if (name == U"C" || name == U"Cc") return CharSet{{0, 0x1F}, {0x7F, 0x7F}};
    if (name == U"M") return CharSet();
    return std::nullopt;
}

class Parser {
public:
    explicit Parser(std::u32string_view source) : rest_(source) {}

    Regex parse() && {
        Term root = parse_choice(0);
        if (!rest_.empty()) throw Malformed();
        return {.root = std::move(root), .is_exact = is_exact_, .looks_ahead = looks_ahead_};
    }

private:
    Term parse_choice(size_t nesting) {
        if (nesting > kMaxNesting) throw Malformed();
        Term term{.kind = choice};
        do {
            Term& branch = term.children.emplace_back();
            while (!rest_.empty() && !is_at(U"|)")) branch.children.push_back(parse_repeat(nesting));
        } while (take(U"|"));
        return term;
    }

    Term parse_repeat(size_t nesting) {
        Term atom = parse_atom(nesting);
        const std::optional<Count> count = parse_count();
        if (!count) return atom;
        if (count->empty()) throw Malformed();
        if (!take(U"?") && take(U"+"))
            is_exact_ = false;  // A lazy repeat matches the same, a possessive one less.
        Term term{.kind = repeat, .count = *count};
        term.children.push_back(std::move(atom));
        return term;
    }

    std::optional<Count> parse_count() {
        if (take(U"*")) return Count();
        if (take(U"+")) return Count{.min = 1};
        if (take(U"?")) return Count{.max = 1};
        const std::u32string_view start = rest_;
        if (take(U"{") && is_at(kRegexDigits)) {
            Count count{.min = parse_decimal()};
            if (!take(U",")) count.max = count.min;
            if (is_at(kRegexDigits)) count.max = parse_decimal();
            if (take(U"}")) return count;
        }
        rest_ = start;  // Any other brace stands for itself.
        return std::nullopt;
    }

    size_t parse_decimal() {
        size_t number = 0;
        while (is_at(kRegexDigits))
            number = std::min<size_t>(number * 10 + kRegexDigits.find(next()), UINT32_MAX);
        return number;
    }

    Term parse_atom(size_t nesting) {
        if (take(U"(")) return parse_group(nesting);
        if (take(U"^") || take(U"\\A")) return {.kind = begin};
        if (take(U"$") || take(U"\\Z") || take(U"\\z")) return {.kind = end};
        if (take(U".")) return one_of(~CharSet::of(is_negated_ ? U"\n" : U"\n\r\u2028\u2029"));
        if (take(U"\\b") || take(U"\\B")) return relax({});
        if (take_back_reference()) return relax({.kind = repeat, .children = {one_of(CharSet::all())}});
        if (is_at(U"*+?")) throw Malformed();
        return one_of(parse_characters());
    }

    /// Keeps the characters that match in both dialects, so that the answer is valid for any validator.
    /// Inside a negative look-ahead, it keeps those that match in either.
    CharSet parse_characters() {
        const std::u32string_view start = rest_;
        CharSet agreed = is_negated_ ? CharSet() : CharSet::all();
        for (const bool is_unicode : {false, true}) {
            is_unicode_ = is_unicode;
            rest_ = start;
            const CharSet read = take(U"[") ? parse_class() : parse_member();
            agreed = is_negated_ ? agreed | read : agreed & read;
        }
        return agreed | std::exchange(undecided_, {});
    }

    bool take_back_reference() {
        if (take(U"\\k<")) return !take_until('>').empty();
        if (rest_.size() < 2 || rest_[0] != '\\' || !kRegexDigits.substr(1).contains(rest_[1])) return false;
        next();
        return parse_decimal() > 0;
    }

    Term parse_group(size_t nesting) {
        if (take(U"?=")) return parse_look_ahead(ahead, nesting);
        if (take(U"?!")) return parse_look_ahead(not_ahead, nesting);
        const bool looks_behind = take(U"?<=") || take(U"?<!");
        if (!looks_behind && (take(U"?<") || take(U"?P<"))) {
            take_until('>');
        } else if (!looks_behind && take(U"?")) {
            for (; is_at(U"imsu-"); next()) is_exact_ = false;  // Flags are ignored.
            if (!take(U":") && !is_at(U")")) throw Malformed();
        }
        Term inside = parse_choice(nesting + 1);
        if (!take(U")")) throw Malformed();
        return looks_behind ? relax({}) : std::move(inside);
    }

    Term parse_look_ahead(Term::Kind kind, size_t nesting) {
        const bool was_exact = std::exchange(is_exact_, true);
        const bool was_negated = std::exchange(is_negated_, is_negated_ != (kind == not_ahead));
        Term term{.kind = kind};
        term.children.push_back(parse_choice(nesting + 1));
        if (!take(U")")) throw Malformed();
        is_negated_ = was_negated;
        if (!is_exact_) return {};  // Forbidding an over-approximation could leave nothing to match.
        is_exact_ = was_exact;
        looks_ahead_ = true;
        return term;
    }

    CharSet parse_class() {
        const auto is_single = [](const CharSet& set) {
            return set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].last;
        };
        const bool is_negated = take(U"^");
        std::vector<CharRange> ranges;
        while (!take(U"]")) {
            CharSet member = parse_member();
            if (is_single(member) && !rest_.starts_with(U"-]") && take(U"-")) {
                const CharSet upper = parse_member();
                if (is_single(upper) && upper < member) throw Malformed();
                member = is_single(upper) ? CharSet{{member.ranges()[0].first, upper.ranges()[0].last}}
                                          : member | single('-') | upper;
            }
            ranges.insert(ranges.end(), member.ranges().begin(), member.ranges().end());
        }
        const CharSet members(std::move(ranges));
        return is_negated ? ~members : members;
    }

    /// A character or an escape, as may stand in a class.
    CharSet parse_member() {
        if (!take(U"\\")) return single(next());
        if (is_at(U"dws")) return named_class(next(), is_unicode_);
        if (is_at(U"DWS")) return ~named_class(next() - 'A' + 'a', is_unicode_);
        if (take(U"p")) return parse_property();
        if (take(U"P")) return ~parse_property();
        if (take(U"c")) return single(next() % 32);
        if (take(U"x")) return single(parse_hex(2));
        if (take(U"u")) return single(parse_unicode());
        const char32_t letter = next();
        const size_t control = std::u32string_view(U"btnvfr").find(letter);
        if (control != std::u32string_view::npos) return single('\b' + static_cast<char32_t>(control));
        return single(letter == '0' ? 0 : letter);
    }

    CharSet parse_property() {
        const std::optional<CharSet> ascii =
            ascii_of_property(take(U"{") ? take_until('}') : std::u32string(1, next()));
        is_exact_ = false;
        undecided_ = undecided_ | CharSet{{ascii ? U'\x80' : U'\0', kLastChar}};
        return ascii.value_or(CharSet());
    }

    char32_t parse_unicode() {
        if (take(U"{")) {
            const char32_t code = parse_hex(std::min(rest_.find('}'), 6UZ));
            if (code > kLastChar || !take(U"}")) throw Malformed();
            return code;
        }
        const char32_t code = parse_hex(4);
        const std::u32string_view start = rest_;
        if (code / 0x400 == 0xD800 / 0x400 && take(U"\\u")) {
            const char32_t low = parse_hex(4);
            if (low / 0x400 == 0xDC00 / 0x400) return 0x10000 + code % 0x400 * 0x400 + low % 0x400;
        }
        rest_ = start;
        return code;
    }

    char32_t parse_hex(size_t digits) {
        char32_t code = 0;
        for (; digits > 0; --digits) {
            const size_t index = std::u32string_view(U"0123456789abcdef0123456789ABCDEF").find(next());
            if (index == std::u32string_view::npos) throw Malformed();
            code = code * 16 + index % 16;
        }
        return code;
    }

    Term relax(Term instead) {
        is_exact_ = false;
        return instead;
    }

    [[nodiscard]] bool is_at(std::u32string_view letters) const {
        return !rest_.empty() && letters.contains(rest_.front());
    }

    bool take(std::u32string_view word) {
        const bool is_there = rest_.starts_with(word);
        if (is_there) rest_.remove_prefix(word.size());
        return is_there;
    }

    /// Consumes the text through `closing`, and returns what came before it.
    std::u32string take_until(char32_t closing) {
        std::u32string taken;
        for (char32_t letter = next(); letter != closing; letter = next()) taken += letter;
        return taken;
    }

    char32_t next() {
        if (rest_.empty()) throw Malformed();
        const char32_t letter = rest_.front();
        rest_.remove_prefix(1);
        return letter;
    }

    std::u32string_view rest_;
    bool is_exact_ = true;
    bool looks_ahead_ = false;
    bool is_negated_ = false;  ///< Within an odd number of negative look-aheads.
    bool is_unicode_ = false;
    /// Characters whose membership in the current class only Unicode's tables could decide.
    CharSet undecided_;
};

}  // namespace

std::optional<Regex> parse_regex(std::string_view source) try {
    if (source.size() > kMaxRegexBytes) return std::nullopt;
    return Parser(decode(source)).parse();
} catch (const Malformed&) {
    return std::nullopt;
}

}  // namespace reprise::json_schema
