// Filters of numbers and of single values, and the look-up of all filters.

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "chat/jinja/access.h"
#include "chat/jinja/arithmetic.h"
#include "chat/jinja/builtins/builtins.h"
#include "chat/jinja/builtins/field.h"
#include "chat/jinja/comparison.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/strings.h"
#include "chat/jinja/to_json.h"

namespace reprise::jinja {
namespace {

// A double has no significant digit further than this from the decimal point.
constexpr int64_t kFarthestDigit = 330;

Value default_filter(const Value& self, const Arguments& arguments) {
    const auto [fallback, replaces_false] = arguments.bind("default_value", "boolean");
    const bool is_missing = self.is(Kind::undefined) || (replaces_false.flag() && !is_true(self));
    return is_missing ? fallback.value_or("") : self;
}

Value attr(const Value& self, const Arguments& arguments) {
    const auto [name] = arguments.bind("name");
    return get_member(self, name.text());
}

Value absolute(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    if (!self.is_number()) fail_type("abs needs a number, not", self);
    return calculate(self, Operator::multiply, std::signbit(self.number()) ? -1 : 1);
}

std::optional<double> as_float(const Value& value) {
    if (value.is(Kind::undefined)) fail_type("cannot make a number of", value);
    if (value.is(Kind::string)) return parse_float(value.text().bytes());
    return value.is_number() ? std::optional(value.number()) : std::nullopt;
}

Value float_filter(const Value& self, const Arguments& arguments) {
    const auto [fallback] = arguments.bind("default");
    const std::optional<double> number = as_float(self);
    return number ? Value(*number) : fallback.value_or(0.0);
}

Value int_filter(const Value& self, const Arguments& arguments) {
    const auto [fallback, base] = arguments.bind("default", "base");
    if (self.is_integral()) return self.integer();
    if (is_big_integer(self)) return self;
    if (self.is(Kind::string)) {
        if (const auto integer = parse_integer(self.text().bytes(), base.integer_or(10))) return *integer;
    }
    const std::optional<double> number = as_float(self);
    return number && std::isfinite(*number) ? Value(to_integer(*number)) : fallback.value_or(0);
}

// To the nearest, with ties to even. Decimal digits show where a float truly lies: 2.675 is below the tie.
Value round_to_nearest(const Value& value, int64_t places) {
    if (places < 0) {
        const double unit = std::pow(10.0, std::min<int64_t>(-places, 308));
        const double rounded = std::nearbyint(value.number() / unit) * unit;
        return value.is_integral() ? Value(to_integer(rounded)) : Value(rounded);
    }
    if (value.is_integral()) return value.integer();
    const std::string digits = format_float(std::abs(value.number()), 'f', places);
    return std::copysign(parse_float(digits).value_or(0), value.number());
}

Value round_filter(const Value& self, const Arguments& arguments) {
    const auto [precision, method] = arguments.bind("precision", "method");
    if (!self.is_number()) fail_type("cannot round", self);
    const int64_t places = std::clamp(precision.integer_or(0), -kFarthestDigit, kFarthestDigit);
    const std::string_view how = method.bytes_if_set().value_or("common");
    if (how == "common") return round_to_nearest(self, places);
    if (how != "ceil" && how != "floor") fail("the method of rounding must be common, ceil or floor");
    const double scale = std::pow(10.0, places);
    const double whole = how == "ceil" ? std::ceil(self.number() * scale) : std::floor(self.number() * scale);
    return whole == 0 ? 0.0 : whole / scale;  // Python goes by way of an integer, which has no -0.
}

Value tojson(const Value& self, const Arguments& arguments) {
    const auto [is_ascii, indent, separators, sorts_keys] =
        arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
    JsonStyle style{.is_ascii = is_ascii.flag(), .sorts_keys = sorts_keys.flag()};
    if (indent.is_set()) {
        style.indent = indent.value().is(Kind::string) ? indent.text()
                                                       : pad_to({}, indent.integer(), Side::left, Text(" "));
        style.item_separator = Text(",");
    }
    if (separators.is_set()) {
        const Arguments pair{.positional = items_of(separators.value())};
        const auto [after_item, after_key] = pair.bind("item_separator", "key_separator");
        style.item_separator = after_item.text();
        style.key_separator = after_key.text();
    }
    return to_json(self, style);
}

Value from_json(const Value& self, const Arguments& arguments) {
    arguments.expect_none();
    if (!self.is(Kind::string)) fail_type("JSON is read from a string, not", self);
    return Value::from_json(self.text().bytes(), self.text().first_tag());
}

constexpr auto kFilters = std::to_array<Builtin>({
    {"default", default_filter},
    {"d", default_filter},
    {"attr", attr},
    {"abs", absolute},
    {"float", float_filter},
    {"int", int_filter},
    {"round", round_filter},
    {"tojson", tojson},
    {"from_json", from_json},
    {"fromjson", from_json},
});

}  // namespace

Function find_filter(std::string_view name) {
    for (const std::span<const Builtin> table :
         {std::span<const Builtin>(kFilters), string_filters(), sequence_filters()}) {
        if (const Function filter = find_builtin(table, name)) return filter;
    }
    return nullptr;
}

}  // namespace reprise::jinja
