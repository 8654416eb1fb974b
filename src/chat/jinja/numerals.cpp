#include "chat/jinja/numerals.h"

#include <charconv>
#include <cmath>
#include <string>

#include "chat/jinja/budget.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

struct Numeral {
    std::string sign;
    std::string digits;
};

// A misplaced underscore is left in, to be refused with other letters.
Numeral simplify(std::string_view text) {
    text = strip(text, Side::both);
    budget::spend(text.size());
    Numeral numeral{.sign = text.starts_with('-') ? "-" : ""};
    if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
    const auto is_digit_at = [&](size_t index) {
        return index < text.size() && is_alphanumeric(static_cast<uint8_t>(text[index]));
    };
    for (size_t index = 0; index < text.size(); ++index) {
        if (text[index] != '_' || !is_digit_at(index - 1) || !is_digit_at(index + 1))
            numeral.digits += text[index];
    }
    if (numeral.digits.starts_with('-')) numeral.digits.clear();
    return numeral;
}

int64_t base_of_prefix(std::string_view digits) {
    if (digits.starts_with("0x") || digits.starts_with("0X")) return 16;
    if (digits.starts_with("0o") || digits.starts_with("0O")) return 8;
    return digits.starts_with("0b") || digits.starts_with("0B") ? 2 : 10;
}

}  // namespace

std::optional<int64_t> parse_integer(std::string_view text, int64_t base) {
    Numeral numeral = simplify(text);
    const int64_t implied = base_of_prefix(numeral.digits);
    if (base == 0) base = implied;
    if (base < 2 || base > 36) return std::nullopt;
    if (base == implied && base != 10) numeral.digits.erase(0, 2);
    const std::string plain = numeral.sign + numeral.digits;
    const char* const end = plain.data() + plain.size();
    int64_t integer = 0;
    const auto result = std::from_chars(plain.data(), end, integer, static_cast<int>(base));
    return result.ec == std::errc() && result.ptr == end ? std::optional(integer) : std::nullopt;
}

std::optional<double> parse_float(std::string_view text) {
    const auto [sign, digits] = simplify(text);
    const char* const end = digits.data() + digits.size();
    double number = 0;
    const auto result = std::from_chars(digits.data(), end, number);
    if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
    if (result.ec == std::errc::result_out_of_range) number = digits.contains('-') ? 0 : HUGE_VAL;
    return sign.empty() ? number : -number;
}

}  // namespace reprise::jinja
