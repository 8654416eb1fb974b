#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "chat/jinja/access.h"
#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/builtins/formatting.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

std::string_view bytes_of(const Value& self) {
    return self.text().bytes();
}

// `part` points into `self`.
Value part_of(const Value& self, std::string_view part) {
    return part.size() == self.text().size() ? self : string_like(self, slice_of(self.text(), part));
}

List parts_of(const Value& self, std::span<const std::string_view> parts) {
    List values;
    for (const std::string_view part : parts) values.push_back(part_of(self, part));
    return values;
}

// A string that is inserted into markup is escaped.
Value inserted(const Value& self, const Value& string) {
    if (!string.is(Kind::string)) fail_type("a string is needed, not", string);
    return is_markup(self) ? to_markup(string) : string;
}

// The part that a search's optional `start` and `end` leave; nothing if they cross.
std::optional<std::string_view> window(const Value& self, const Parameter& start, const Parameter& end) {
    const std::string_view bytes = bytes_of(self);
    if (!start.is_set() && !end.is_set()) return bytes;
    const auto length = static_cast<int64_t>(length_of(self));
    const auto place = [&](int64_t index) {
        return index < 0 ? std::max<int64_t>(index + length, 0) : index;
    };
    const int64_t first = place(start.integer_or(0));
    const int64_t last = std::min(place(end.integer_or(length)), length);
    if (first > last) return std::nullopt;
    return bytes.substr(0, offset_of_character(bytes, last)).substr(offset_of_character(bytes, first));
}

template <Side side>
Value strip_method(const Value& self, const Arguments& arguments) {
    const auto [characters] = arguments.bind("chars");
    return part_of(self, strip(bytes_of(self), side, characters.bytes_if_set()));
}

template <Side side>
Value split_method(const Value& self, const Arguments& arguments) {
    const auto [separator, limit] = arguments.bind("sep", "maxsplit");
    return parts_of(self, split(bytes_of(self), separator.bytes_if_set(), limit.integer_or(-1), side));
}

Value splitlines(const Value& self, const Arguments& arguments) {
    const auto [keeps_ends] = arguments.bind("keepends");
    return parts_of(self, split_lines(bytes_of(self), keeps_ends.flag()));
}

template <Side side>
Value partition(const Value& self, const Arguments& arguments) {
    const auto [separator] = arguments.bind("sep");
    const std::string_view bytes = bytes_of(self);
    const std::vector<std::string_view> halves = split(bytes, separator.bytes(), 1, side);
    const bool is_found = halves.size() == 2;
    const size_t begin = is_found || side == Side::left ? halves.front().size() : 0;
    const size_t size = is_found ? separator.bytes().size() : 0;
    const std::array parts{bytes.substr(0, begin), bytes.substr(begin, size), bytes.substr(begin + size)};
    return make_sequence(parts_of(self, parts), Flavor::tuple);
}

bool has_at(Side side, std::string_view bytes, std::string_view affix) {
    budget::scan(affix.size());
    return side == Side::left ? bytes.starts_with(affix) : bytes.ends_with(affix);
}

template <Side side>
Value has_affix(const Value& self, const Arguments& arguments) {
    const auto [affix, start, end] = arguments.bind("affix", "start", "end");
    const std::optional<std::string_view> bytes = window(self, start, end);
    const auto matches = [&](const Value& choice) {
        const std::string_view wanted = Parameter{"affix", &choice}.bytes();
        return bytes && has_at(side, *bytes, wanted);
    };
    return is_tuple(affix.value()) ? std::ranges::any_of(affix.value().list(), matches)
                                   : matches(affix.value());
}

template <Side side>
Value remove_affix(const Value& self, const Arguments& arguments) {
    const auto [affix] = arguments.bind("affix");
    const std::string_view bytes = bytes_of(self);
    if (!has_at(side, bytes, affix.bytes())) return self;
    const size_t size = affix.bytes().size();
    return part_of(self, bytes.substr(side == Side::left ? size : 0, bytes.size() - size));
}

template <Side side>
Value find_position(const Value& self, const Arguments& arguments) {
    const auto [part, start, end] = arguments.bind("sub", "start", "end");
    const std::optional<std::string_view> bytes = window(self, start, end);
    if (!bytes) return -1;
    const size_t match = side == Side::left ? find(*bytes, part.bytes()) : find_last(*bytes, part.bytes());
    if (match == kAbsent) return -1;
    return count_characters(bytes_of(self).substr(0, bytes->data() - bytes_of(self).data() + match));
}

template <Side side>
Value require_position(const Value& self, const Arguments& arguments) {
    Value position = find_position<side>(self, arguments);
    if (position.integer() < 0) fail("the substring was not found");
    return position;
}

Value count(const Value& self, const Arguments& arguments) {
    const auto [part, start, end] = arguments.bind("sub", "start", "end");
    const std::optional<std::string_view> bytes = window(self, start, end);
    if (!bytes) return 0;
    return part.bytes().empty() ? count_characters(*bytes) + 1 : split(*bytes, part.bytes()).size() - 1;
}

Value replace_method(const Value& self, const Arguments& arguments) {
    const auto [old, replacement, limit] = arguments.bind("old", "new", "count");
    return string_like(self, replace(self.text(), old.bytes(), inserted(self, replacement.value()).text(),
                                     limit.integer_or(-1)));
}

Value join(const Value& self, const Arguments& arguments) {
    const auto [items] = arguments.bind("iterable");
    Text joined;
    bool is_first = true;
    for (const Value& item : items_of(items.value())) {
        if (!std::exchange(is_first, false)) joined.append(self.text());
        joined.append(inserted(self, item).text());
    }
    return string_like(self, std::move(joined));
}

template <Side side>
Value justify(const Value& self, const Arguments& arguments) {
    const auto [width, fill] = arguments.bind("width", "fillchar");
    if (fill.given && count_characters(fill.bytes()) != 1) fail("the fill must be one character");
    return string_like(self,
                       pad_to(self.text(), width.integer(), side, fill.given ? fill.text() : Text(" ")));
}

Value zfill(const Value& self, const Arguments& arguments) {
    const auto [width] = arguments.bind("width");
    const Text& text = self.text();
    const int64_t sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
    Text filled = text.slice(0, sign);
    filled.append(
        pad_to(text.slice(sign, text.size()), std::max(width.integer(), sign) - sign, Side::left, Text("0")));
    return string_like(self, std::move(filled));
}

// Calls `visit(code, begin, end)` for each character.
void for_each_character(const Value& self, auto visit) {
    const std::string_view bytes = bytes_of(self);
    budget::spend(bytes.size() / 2);
    for (size_t begin = 0; begin < bytes.size();) {
        const auto [code, size] = character_at(bytes, begin);
        visit(code, begin, begin + size);
        begin += size;
    }
}

Value expandtabs(const Value& self, const Arguments& arguments) {
    const auto [size] = arguments.bind("tabsize");
    const size_t stop = std::max<int64_t>(size.integer_or(8), 0);
    Text expanded;
    size_t column = 0;
    for_each_character(self, [&](char32_t code, size_t begin, size_t end) {
        if (code != '\t') {
            expanded.append(self.text(), begin, end);
            column = code == '\n' || code == '\r' ? 0 : column + 1;
        } else if (stop > 0) {
            expanded.append(repeated(Text(" ", self.text().tag_at(begin)), stop - column % stop));
            column = 0;
        }
    });
    return string_like(self, std::move(expanded));
}

template <Case target>
Value to_case(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return string_like(self, change_case(self.text(), target));
}

Value capitalize_method(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return string_like(self, capitalize(self.text()));
}

Value title(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    const Text& text = self.text();
    Text result;
    size_t word = 0;
    for_each_character(self, [&](char32_t code, size_t gap, size_t end) {
        if (is_cased(code)) return;
        result.append(capitalize(text.slice(word, gap)));
        result.append(text, gap, end);
        word = end;
    });
    result.append(capitalize(text.slice(word, text.size())));
    return string_like(self, std::move(result));
}

Value swapcase(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    Text result;
    for_each_character(self, [&](char32_t code, size_t begin, size_t end) {
        result.append(change_case(self.text().slice(begin, end), is_upper(code) ? Case::lower : Case::upper));
    });
    return string_like(self, std::move(result));
}

template <bool (*matches)(char32_t), bool if_empty = false>
Value is_all(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    bool all = if_empty || !self.text().empty();
    for_each_character(self, [&](char32_t code, size_t, size_t) { all = all && matches(code); });
    return all;
}

// Whether the string has a cased character, and each of those satisfies `fits(code, follows_a_cased_one)`.
template <bool (*fits)(char32_t, bool)>
Value is_in_case(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    bool any = false;
    bool all = true;
    bool is_in_word = false;
    for_each_character(self, [&](char32_t code, size_t, size_t) {
        if (is_cased(code)) all = all && fits(code, is_in_word);
        is_in_word = is_cased(code);
        any = any || is_in_word;
    });
    return any && all;
}

Value format_map(const Value& self, const Arguments& arguments) {
    const auto [mapping] = arguments.bind("mapping");
    if (!mapping.value().is(Kind::dict)) fail_type("format_map needs a dict, not", mapping.value());
    budget::spend(length_of(mapping.value()));
    return format_braces(self, {.keywords = mapping.value().dict()});
}

constexpr auto kMethods = std::to_array<Builtin>({
    {"strip", strip_method<Side::both>},
    {"lstrip", strip_method<Side::left>},
    {"rstrip", strip_method<Side::right>},
    {"split", split_method<Side::left>},
    {"rsplit", split_method<Side::right>},
    {"splitlines", splitlines},
    {"partition", partition<Side::left>},
    {"rpartition", partition<Side::right>},
    {"startswith", has_affix<Side::left>},
    {"endswith", has_affix<Side::right>},
    {"removeprefix", remove_affix<Side::left>},
    {"removesuffix", remove_affix<Side::right>},
    {"find", find_position<Side::left>},
    {"rfind", find_position<Side::right>},
    {"index", require_position<Side::left>},
    {"rindex", require_position<Side::right>},
    {"count", count},
    {"replace", replace_method},
    {"join", join},
    {"format", format_braces},
    {"format_map", format_map},
    {"ljust", justify<Side::right>},
    {"rjust", justify<Side::left>},
    {"center", justify<Side::both>},
    {"zfill", zfill},
    {"expandtabs", expandtabs},
    {"lower", to_case<Case::lower>},
    {"upper", to_case<Case::upper>},
    {"casefold", to_case<Case::folded>},
    {"capitalize", capitalize_method},
    {"title", title},
    {"swapcase", swapcase},
    {"isalnum", is_all<is_alphanumeric>},
    {"isalpha", is_all<is_letter>},
    {"isascii", is_all<[](char32_t code) { return code < 0x80; }, true>},
    {"isdecimal", is_all<is_decimal>},
    {"isdigit", is_all<is_digit>},
    {"isnumeric", is_all<is_numeric>},
    {"isprintable", is_all<is_printable, true>},
    {"isspace", is_all<is_space>},
    {"islower", is_in_case<[](char32_t code, bool) { return is_lower(code); }>},
    {"isupper", is_in_case<[](char32_t code, bool) { return is_upper(code); }>},
    {"istitle", is_in_case<[](char32_t code, bool is_in_word) { return is_lower(code) == is_in_word; }>},
});

}  // namespace

std::span<const Builtin> string_methods() {
    return kMethods;
}

}  // namespace reprise::jinja
