#include <algorithm>
#include <array>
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

Value call_method(std::string_view name, const Value& self, const Arguments& arguments) {
    return find_builtin(string_methods(), name)(to_string(self), arguments);
}

Value string_filter(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return to_string(self);
}

Value safe(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return make_string(to_text(self), true);
}

Value escape(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    return to_markup(self);
}

Value forceescape(const Value& self, const Arguments& arguments) {
    return escape(to_text(self), arguments);
}

Value center(const Value& self, const Arguments& arguments) {
    const auto [width] = arguments.bind("width");
    return call_method("center", self, {.positional = {width.value_or(80)}});
}

Value replace_filter(const Value& self, const Arguments& arguments) {
    const auto [old, replacement, limit] = arguments.bind("old", "new", "count");
    return replace(to_string(self).text(), to_text(old.value()).bytes(), to_text(replacement.value()),
                   limit.integer_or(-1));
}

Value format(const Value& self, const Arguments& arguments) {
    if (arguments.keywords.empty())
        return format_percent(to_string(self), make_sequence(arguments.positional, Flavor::tuple));
    if (!arguments.positional.empty()) fail("format takes values by position or by name, not both");
    return format_percent(to_string(self), arguments.keywords);
}

// Unlike the method of this name, it starts a word only after white space, a hyphen or an opening bracket.
Value title_filter(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    const Text text = to_text(self);
    const auto is_gap = [&](size_t offset) {
        const char32_t code = character_at(text.bytes(), offset).code;
        return is_space(code) || std::u32string_view(U"-({[<").contains(code);
    };
    budget::spend(text.size());
    Text result;
    for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
        const size_t second = begin + character_at(text.bytes(), begin).size;
        end = second;
        while (end < text.size() && is_gap(end) == is_gap(begin)) end += character_at(text.bytes(), end).size;
        result.append(change_case(text.slice(begin, second), Case::upper));
        result.append(change_case(text.slice(second, end), Case::lower));
    }
    return result;
}

Value indent(const Value& self, const Arguments& arguments) {
    const auto [width, indents_first, indents_blank] = arguments.bind("width", "first", "blank");
    if (!self.is(Kind::string)) fail_type("cannot indent", self);
    const bool is_spelled = width.is_set() && width.value().is(Kind::string);
    const Text margin = is_spelled ? width.text() : pad_to({}, width.integer_or(4), Side::left, Text(" "));
    Text text = to_text(self);
    text.append("\n");  // So that an empty last line counts.

    Text result;
    for (const std::string_view line : split_lines(text.bytes())) {
        const size_t begin = line.data() - text.bytes().data();
        if (begin > 0) result.append("\n", text.tag_at(begin - 1));
        if (begin == 0 ? indents_first.flag() : indents_blank.flag() || !line.empty()) result.append(margin);
        result.append(text, begin, begin + line.size());
    }
    return string_like(self, std::move(result));
}

Value truncate(const Value& self, const Arguments& arguments) {
    const auto [length, cuts_words, end, leeway] = arguments.bind("length", "killwords", "end", "leeway");
    const Value ending = to_string(end.value_or("..."));
    const int64_t most = length.integer_or(255);
    if (std::cmp_less(most, length_of(ending)))
        fail("the length to truncate to is less than that of the ending");
    if (static_cast<int64_t>(length_of(self)) - most <= leeway.integer_or(5)) return self;
    if (!self.is(Kind::string)) fail_type("cannot truncate", self);
    std::string_view kept = self.text().bytes();
    kept = kept.substr(0, offset_of_character(kept, most - length_of(ending)));
    if (!cuts_words.flag()) kept = kept.substr(0, kept.rfind(' '));
    Text result = slice_of(self.text(), kept);
    result.append(ending.text());
    return string_like(self, std::move(result));
}

Value wordcount(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    const Text text = to_text(self);
    budget::spend(text.size());
    int64_t words = 0;
    bool is_in_word = false;
    for (size_t offset = 0; offset < text.size();) {
        const auto [code, size] = character_at(text.bytes(), offset);
        const bool was_in_word = std::exchange(is_in_word, code == '_' || is_alphanumeric(code));
        if (is_in_word && !was_in_word) ++words;
        offset += size;
    }
    return words;
}

void append_quoted(Text& out, const Value& value, bool is_query) {
    const std::u32string_view plain = is_query ? U"_.-~" : U"_.-~/";
    const auto is_special = [&](char32_t code) {
        return code >= 0x80 || (!is_alphanumeric(code) && !plain.contains(code));
    };
    append_escaped(out, to_string(value).text(), is_special, [&](char32_t code) -> std::string {
        if (is_query && code == ' ') return "+";
        std::string escapes;
        for (const char byte : encode(code)) escapes += hex_escape("%", static_cast<uint8_t>(byte), 2);
        return map_case(escapes, Case::upper);
    });
}

Value urlencode(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    Text url;
    if (!self.is(Kind::dict) && !self.is(Kind::list)) {
        append_quoted(url, self, false);
        return url;
    }
    for (const Value& item : self.is(Kind::dict) ? pairs_of(self.dict()) : items_of(self)) {
        const List pair = items_of(item);
        if (pair.size() != 2) fail("a query is made from pairs");
        if (!url.empty()) url.append("&");
        append_quoted(url, pair[0], true);
        url.append("=");
        append_quoted(url, pair[1], true);
    }
    return url;
}

constexpr auto kStringFilters = std::to_array<Builtin>({
    {"trim",
     [](const Value& self, const Arguments& arguments) { return call_method("strip", self, arguments); }},
    {"lower",
     [](const Value& self, const Arguments& arguments) { return call_method("lower", self, arguments); }},
    {"upper",
     [](const Value& self, const Arguments& arguments) { return call_method("upper", self, arguments); }},
    {"capitalize", [](const Value& self,
                      const Arguments& arguments) { return call_method("capitalize", self, arguments); }},
    {"string", string_filter},
    {"safe", safe},
    {"escape", escape},
    {"e", escape},
    {"forceescape", forceescape},
    {"center", center},
    {"replace", replace_filter},
    {"format", format},
    {"title", title_filter},
    {"indent", indent},
    {"truncate", truncate},
    {"wordcount", wordcount},
    {"urlencode", urlencode},
});

}  // namespace

std::span<const Builtin> string_filters() {
    return kStringFilters;
}

}  // namespace reprise::jinja
