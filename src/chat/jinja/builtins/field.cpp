#include "chat/jinja/builtins/field.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>

#include "chat/jinja/budget.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

constexpr int64_t kMaxPrecision = 2000;
constexpr size_t kMaxWholeDigits = 320;

bool is_one_of(char letter, std::string_view choices) {
    return choices.contains(letter);
}

Text align(const Text& text, const FormatField& field, char fallback) {
    const int64_t margin = field.width - static_cast<int64_t>(count_characters(text.bytes()));
    if (margin <= 0) return text;
    const char how = field.align == 0 ? fallback : field.align;
    int64_t left = how == '<' ? 0 : margin;
    if (how == '^') left = margin / 2;
    return pad(text, left, field.fill, margin - left);
}

int base_of(char type) {
    if (type == 'b') return 2;
    if (type == 'o') return 8;
    return is_one_of(type, "xX") ? 16 : 10;
}

std::string integer_digits(int64_t integer, const FormatField& field) {
    const auto bits = static_cast<uint64_t>(integer);
    std::string digits(64, '\0');
    char* const first = digits.data();
    digits.resize(
        std::to_chars(first, first + digits.size(), integer < 0 ? -bits : bits, base_of(field.type)).ptr -
        first);
    const auto wanted = static_cast<size_t>(field.precision.value_or(0));
    return std::string(wanted - std::min(wanted, digits.size()), '0') + digits;
}

// With no type, a float is like `g`, but never looks like an integer.
std::string untyped_digits(double magnitude, int64_t precision) {
    std::string digits = format_float(magnitude, 'g', precision);
    if (digits.find_first_of(".en") != std::string::npos) return digits;
    if (std::ssize(digits) < precision || magnitude == 0) return digits + ".0";
    digits = format_float(magnitude, 'e', std::max<int64_t>(precision - 1, 0));
    const size_t exponent = digits.find('e');
    return std::string(strip(digits.substr(0, exponent), Side::right, ".0")) + digits.substr(exponent);
}

std::string float_digits(double magnitude, const FormatField& field) {
    if (field.type == 0)
        return field.precision ? untyped_digits(magnitude, *field.precision) : float_repr(magnitude);
    const int64_t precision = field.precision.value_or(6);
    if (field.type == '%') return format_float(magnitude * 100, 'f', precision) + "%";
    return format_float(magnitude, field.type, precision);
}

std::string grouped(std::string digits, const FormatField& field) {
    const bool is_decimal = base_of(field.type) == 10;
    const size_t group = is_decimal ? 3 : 4;
    size_t end = std::min(digits.size(), is_decimal ? digits.find_first_not_of("0123456789") : digits.size());
    for (; end > group; end -= group) digits.insert(end - group, 1, field.grouping);
    return digits;
}

Text format_number(const Value& value, FormatField field) {
    if (field.precision > kMaxPrecision) fail("the precision of a number is too large");
    const bool is_whole = value.is_integral() && (field.type == 0 || is_one_of(field.type, "bdnoxX"));
    if (!is_whole && field.type != 0 && !is_one_of(field.type, "eEfFgGn%")) {
        fail_type(std::string("the format '") + field.type + "' does not fit", value);
    }
    std::string digits =
        is_whole ? integer_digits(value.integer(), field) : float_digits(std::abs(value.number()), field);
    if (field.grouping != 0) digits = grouped(std::move(digits), field);
    if (is_one_of(field.type, "EFGX")) digits = map_case(digits, Case::upper);

    std::string prefix;
    if (std::signbit(value.number())) {
        prefix = "-";
    } else if (is_one_of(field.sign, "+ ")) {
        prefix = field.sign;
    }
    if (field.is_alternate && base_of(field.type) != 10) prefix += {'0', field.type};
    if (field.align != '=') return align(Text(prefix + digits), field, '>');
    field.width -= std::ssize(prefix);
    Text text(prefix);
    text.append(align(Text(digits), field, '>'));
    return text;
}

}  // namespace

Text format_field(const Value& value, const FormatField& field) {
    if (field.type == 'c' && value.is_integral()) {
        return align(Text(encode(static_cast<char32_t>(value.integer()))), field, '>');
    }
    if (value.is_number()) return format_number(value, field);
    if (!value.is(Kind::string) || (field.type != 0 && field.type != 's'))
        fail_type("this format does not fit", value);
    const Text& text = value.text();
    return align(field.precision ? text.slice(0, offset_of_character(text.bytes(), *field.precision)) : text,
                 field, '<');
}

std::string format_float(double magnitude, char type, int64_t precision) {
    auto format = std::chars_format::general;
    if (is_one_of(type, "fF")) format = std::chars_format::fixed;
    if (is_one_of(type, "eE")) format = std::chars_format::scientific;
    std::string digits(kMaxWholeDigits + precision, '\0');
    budget::scan(digits.size());
    char* const first = digits.data();
    digits.resize(
        std::to_chars(first, first + digits.size(), magnitude, format, static_cast<int>(precision)).ptr -
        first);
    return digits;
}

char take_one_of(std::string_view& rest, std::string_view choices) {
    if (rest.empty() || !choices.contains(rest.front())) return 0;
    const char letter = rest.front();
    rest.remove_prefix(1);
    return letter;
}

std::optional<int64_t> take_number(std::string_view& rest) {
    uint32_t number = 0;
    const auto [end, error] =
        std::from_chars(std::to_address(rest.begin()), std::to_address(rest.end()), number);
    if (error == std::errc::result_out_of_range) fail("a number in a format is too large");
    if (error != std::errc()) return std::nullopt;
    rest.remove_prefix(end - rest.data());
    return number;
}

}  // namespace reprise::jinja
