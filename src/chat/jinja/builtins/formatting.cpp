#include "chat/jinja/builtins/formatting.h"

#include <algorithm>
#include <string>
#include <utility>

#include "chat/jinja/access.h"
#include "chat/jinja/arithmetic.h"
#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/field.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

// Removes and returns all before the first of `stops`.
std::string_view take_until(std::string_view& rest, std::string_view stops) {
    const std::string_view taken = rest.substr(0, rest.find_first_of(stops));
    budget::spend(1 + taken.size() / 4);
    rest.remove_prefix(taken.size());
    return taken;
}

// Python's str, repr or ascii, by its first letter.
Value convert(const Value& value, char how) {
    if (how == 's') return to_string(value);
    Text repr;
    print_repr(repr, value);
    if (how == 'r') return repr;
    Text ascii;
    append_escaped(ascii, repr, [](char32_t code) { return code >= 0x80; }, python_escape);
    return ascii;
}

class PercentFormatter {
public:
    PercentFormatter(const Value& format, const Value& values)
        : format_(format), rest_(format.text().bytes()), values_(values) {}

    Value run() {
        Text out;
        while (!rest_.empty()) {
            out.append(slice_of(format_.text(), take_until(rest_, "%")));
            if (rest_.starts_with("%%")) {
                out.append(slice_of(format_.text(), rest_.substr(0, 1)));
                rest_.remove_prefix(2);
            } else if (take_one_of(rest_, "%") != 0) {
                out.append(next_field());
            }
        }
        // Python allows an unused argument if it has items, since it may be a mapping.
        const bool has_items =
            values_.is(Kind::dict) || has_flavor(values_, Flavor::list) || values_.is(Kind::undefined);
        if (used_ < count() && !has_items) fail("a format has fewer fields than values");
        return string_like(format_, std::move(out));
    }

private:
    [[nodiscard]] size_t count() const { return is_tuple(values_) ? values_.list().size() : 1; }

    const Value& next_value() {
        if (used_ == count()) fail("a format has more fields than values");
        ++used_;
        return is_tuple(values_) ? values_.list()[used_ - 1] : values_;
    }

    const Value* take_key() {
        if (take_one_of(rest_, "(") == 0) return nullptr;
        const std::string key(take_until(rest_, ")"));
        take_one_of(rest_, ")");
        const Value* value = values_.is(Kind::dict) ? values_.dict().find(key) : nullptr;
        if (!value) fail("a format has no value for '" + key + "'");
        return value;
    }

    int64_t take_size() {
        if (take_one_of(rest_, "*") == 0) return take_number(rest_).value_or(0);
        return std::clamp<int64_t>(Parameter{"*", &next_value()}.integer(), -INT32_MAX, INT32_MAX);
    }

    FormatField take_layout() {
        std::string flags;
        while (const char flag = take_one_of(rest_, "-+ #0")) flags += flag;
        budget::spend(flags.size());
        const int64_t width = take_size();
        FormatField field{.align = '>', .is_alternate = flags.contains('#'), .width = std::abs(width)};
        if (take_one_of(rest_, ".") != 0) field.precision = std::max<int64_t>(take_size(), 0);
        take_one_of(rest_, "hlL");
        field.type = take_one_of(rest_, "diuoxXeEfFgGcsra");
        if (field.type == 0) fail("a format has an unknown conversion");
        if (flags.contains(' ')) field.sign = ' ';
        if (flags.contains('+')) field.sign = '+';
        if (flags.contains('-') || width < 0) {
            field.align = '<';
        } else if (flags.contains('0') && !std::string_view("csra").contains(field.type)) {
            field.fill = Text("0");
            field.align = '=';
        }
        return field;
    }

    Text next_field() {
        const Value* named = take_key();
        FormatField field = take_layout();
        Value value = named ? *named : next_value();
        if (std::string_view("sra").contains(field.type)) {
            value = convert(value, std::exchange(field.type, 's'));
        } else if (std::string_view("diu").contains(field.type)) {
            if (value.is(Kind::floating)) value = to_integer(value.number());
            field.type = 'd';
        } else if (field.type == 'c' && value.is(Kind::string)) {
            field.type = 's';
        }
        return format_field(is_markup(format_) && value.is(Kind::string) ? to_markup(value) : value, field);
    }

    const Value& format_;
    std::string_view rest_;
    const Value& values_;
    size_t used_ = 0;
};

FormatField parse_specification(const Text& specification, bool is_number) {
    constexpr std::string_view kAligns = "<>=^";
    std::string_view rest = specification.bytes();
    FormatField field;
    const size_t fill_size = character_at(rest, 0).size;
    const bool has_fill = fill_size < rest.size() && kAligns.contains(rest[fill_size]);
    if (has_fill) {
        field.fill = specification.slice(0, fill_size);
        rest.remove_prefix(fill_size);
    }
    field.align = take_one_of(rest, kAligns);
    field.sign = take_one_of(rest, "+- ");
    field.is_alternate = take_one_of(rest, "#") != 0;
    if (!has_fill && take_one_of(rest, "0") != 0) {
        field.fill = Text("0");
        if (field.align == 0 && is_number) field.align = '=';
    }
    field.width = take_number(rest).value_or(0);
    field.grouping = take_one_of(rest, ",_");
    if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
    field.type = take_one_of(rest, "bcdeEfFgGnosxX%");
    if (!rest.empty()) fail("'" + specification.bytes() + "' is not a format specification");
    return field;
}

class BraceFormatter {
public:
    BraceFormatter(const Value& format, const Arguments& arguments)
        : format_(format), rest_(format.text().bytes()), arguments_(arguments) {}

    Value run() {
        Text out;
        while (!rest_.empty()) {
            out.append(slice_of(format_.text(), take_until(rest_, "{}")));
            if (rest_.starts_with("{{") || rest_.starts_with("}}")) {
                out.append(slice_of(format_.text(), rest_.substr(0, 1)));
                rest_.remove_prefix(2);
            } else if (!rest_.empty()) {
                out.append(next_field());
            }
        }
        return string_like(format_, std::move(out));
    }

private:
    void expect(std::string_view letter) {
        if (take_one_of(rest_, letter) == 0) fail("a format lacks a '" + std::string(letter) + "'");
    }

    static Value as_key(std::string_view name) {
        std::string_view rest = name;
        const std::optional<int64_t> index = take_number(rest);
        return index && rest.empty() ? Value(*index) : Value(name);
    }

    Value take_value() {
        const std::string_view name = take_until(rest_, ".[!:}");
        const Value key = name.empty() ? Value(next_index_++) : as_key(name);
        const Value* argument = arguments_.keywords.find(key);
        if (key.is_integral() && key.integer() < std::ssize(arguments_.positional)) {
            argument = &arguments_.positional[key.integer()];
        }
        if (!argument) fail("a format has no value for '" + to_text(key).bytes() + "'");
        Value value = *argument;
        while (const char step = take_one_of(rest_, ".[")) {
            if (step == '.') {
                value = get_attribute(value, take_until(rest_, ".[!:}"));
            } else {
                value = get_item(value, as_key(take_until(rest_, "]")));
                expect("]");
            }
        }
        return value;
    }

    // A format specification may contain nested fields.
    Text take_specification() {
        Text specification;
        if (take_one_of(rest_, ":") == 0) return specification;
        while (!rest_.empty() && !rest_.starts_with('}')) {
            specification.append(rest_.starts_with('{') ? next_field()
                                                        : slice_of(format_.text(), take_until(rest_, "{}")));
        }
        return specification;
    }

    Text next_field() {
        const budget::Level level;
        expect("{");
        Value value = take_value();
        if (take_one_of(rest_, "!") != 0) {
            const char how = take_one_of(rest_, "sra");
            if (how == 0) fail("a format has an unknown conversion");
            value = convert(value, how);
        }
        const Text specification = take_specification();
        expect("}");
        if (!specification.empty())
            value = format_field(value, parse_specification(specification, value.is_number()));
        return to_text(is_markup(format_) ? to_markup(value) : value);
    }

    const Value& format_;
    std::string_view rest_;
    const Arguments& arguments_;
    size_t next_index_ = 0;
};

}  // namespace

Value format_percent(const Value& format, const Value& values) {
    return PercentFormatter(format, values).run();
}

Value format_braces(const Value& format, const Arguments& arguments) {
    return BraceFormatter(format, arguments).run();
}

}  // namespace reprise::jinja
