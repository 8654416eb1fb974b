#include "chat/json_schema/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>
#include <string_view>
#include <tuple>

namespace reprise::json_schema {
namespace {

using Bound = NumberRange::Bound;

/// The most digits before the decimal point. A longer number might no longer be a multiple once it is parsed
/// as a double.
constexpr size_t kMaxExactDigits = 12;

constexpr CharRange kPoint{'.', '.'};
constexpr std::string_view kDigits = "0123456789";

CharRange just(char digit) {
    return {static_cast<char32_t>(digit), static_cast<char32_t>(digit)};
}

/// The digits of a finite number's magnitude, with no needless zeros.
struct Decimal {
    std::string whole;
    std::string fraction;

    /// A fraction gets the fewest digits that read back as the same double.
    explicit Decimal(long double number) {
        std::array<char, 400> buffer{};
        const auto write = [&](auto value) {
            return std::string_view(
                buffer.data(),
                std::to_chars(buffer.begin(), buffer.end(), value, std::chars_format::fixed).ptr);
        };
        number = std::abs(number);
        const std::string_view text =
            std::trunc(number) == number ? write(number) : write(static_cast<double>(number));
        whole = text.substr(0, text.find('.'));
        if (text.contains('.')) fraction = text.substr(whole.size() + 1);
    }
};

/// The smallest number that a lower bound allows. JSON parsers round to a double, so a number just above an
/// exclusive bound might still be parsed as the bound.
long double least_within(const Bound& bound, bool whole) {
    if (!bound.is_exclusive) return whole ? std::ceil(bound.value) : bound.value;
    if (const long double next = std::floor(bound.value) + 1; whole && next > bound.value) return next;
    return std::nextafter(static_cast<double>(bound.value), std::numeric_limits<double>::infinity());
}

std::optional<Automaton> well_formed(size_t whole_digits, size_t fraction_digits, Budget& budget) {
    using Key = std::tuple<bool, size_t>;  // Whether the point is past, and the digits on this side of it.
    return Automaton::explore(Key(), budget, [&](const Key& key, auto go) {
        const auto [in_fraction, read] = key;
        if (!in_fraction && read == 0) {
            go(just('0'), {false, whole_digits});
            go({'1', '9'}, {false, 1});
            return false;
        }
        if (!in_fraction && fraction_digits > 0) go(kPoint, {true, 0});
        if (read < (in_fraction ? fraction_digits : whole_digits)) go({'0', '9'}, {in_fraction, read + 1});
        return read > 0;
    });
}

/// How a numeral, as far as it has been read, compares with a bound.
struct Comparison {
    bool in_fraction = false;
    size_t read = 0;
    int order = 0;  ///< The sign of the first difference.

    [[nodiscard]] Comparison after_point(const Decimal& bound) const {
        return {.in_fraction = true, .order = read < bound.whole.size() ? -1 : order};
    }

    [[nodiscard]] Comparison after(char digit, const Decimal& bound) const {
        const std::string& digits = in_fraction ? bound.fraction : bound.whole;
        const bool is_past = read == digits.size();
        if (!in_fraction && is_past) return {.read = read, .order = 1};
        const int next = order != 0 ? order : std::clamp(digit - (is_past ? '0' : digits[read]), -1, 1);
        if (in_fraction && next != 0) return {.in_fraction = true, .order = next};
        return {.in_fraction = in_fraction, .read = is_past ? read : read + 1, .order = next};
    }

    [[nodiscard]] int at_end(const Decimal& bound) const {
        if (!in_fraction) return after_point(bound).at_end(bound);
        return order == 0 && read < bound.fraction.size() ? -1 : order;
    }

    auto operator<=>(const Comparison&) const = default;
};

/// Numerals that equal `bound`, or are above it if `side` is 1, or below it if that is -1.
std::optional<Automaton> beside(const Decimal& bound, int side, Budget& budget) {
    return Automaton::explore(Comparison(), budget, [&](const Comparison& key, auto go) {
        if (!key.in_fraction) go(kPoint, key.after_point(bound));
        for (const char digit : kDigits) go(just(digit), key.after(digit, bound));
        return key.at_end(bound) != -side;
    });
}

/// With the point moved to make the divisor whole, this is long division.
std::optional<Automaton> multiples(const Decimal& divisor, Budget& budget) {
    const std::string digits = divisor.whole + divisor.fraction;
    const size_t places = divisor.fraction.size();
    size_t modulus = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), modulus);
    if (modulus == 0 || modulus > 1000 || places > kMaxDigits) return std::nullopt;

    using Key = std::tuple<bool, size_t, size_t>;  // Past the point, digits since it, and the remainder.
    return Automaton::explore(Key(), budget, [&](const Key& key, auto go) {
        auto [in_fraction, read, remainder] = key;
        if (!in_fraction) go(kPoint, {true, 0, remainder});
        if (in_fraction && read == places) {
            go(just('0'), key);
        } else {
            for (size_t digit = 0; digit < 10; ++digit)
                go(just(kDigits[digit]),
                   {in_fraction, in_fraction ? read + 1 : 0, (remainder * 10 + digit) % modulus});
        }
        for (; read < places; ++read) remainder = remainder * 10 % modulus;
        return remainder == 0;
    });
}

}  // namespace

void NumberRange::narrow(const NumberRange& other) {
    if (other.min > min) min = other.min;
    if (other.max.value < max.value || (other.max.value == max.value && other.max.is_exclusive))
        max = other.max;
    divisors.insert(divisors.end(), other.divisors.begin(), other.divisors.end());
}

bool NumberRange::has(long double number) const {
    const auto divides = [&](long double divisor) {
        const long double times = number / divisor;  // Both were rounded from decimals.
        return std::abs(times - std::round(times)) <= std::abs(times) * 1e-15L;
    };
    return (min.is_exclusive ? number > min.value : number >= min.value) &&
           (max.is_exclusive ? number < max.value : number <= max.value) &&
           std::ranges::all_of(divisors, divides);
}

std::optional<Automaton> numerals(const NumberRange& range, bool negative, bool whole, Budget& budget) {
    const long double lowest = least_within(range.min, whole);
    const long double highest = -least_within({-range.max.value, range.max.is_exclusive}, whole);
    const long double low = std::max(negative ? -highest : lowest, negative && whole ? 1.0L : 0.0L);
    const long double high = negative ? -lowest : highest;
    if (low > high || std::isinf(low) || (negative && high == 0)) return Automaton::anything().complement();

    const size_t digits = whole || range.divisors.empty() ? kMaxDigits : kMaxExactDigits;
    const size_t zeros = high > 0 && high < 1 ? Decimal(high).fraction.find_first_not_of('0') : 0;
    std::optional<Automaton> all =
        well_formed(std::max(digits, Decimal(low).whole.size() + 1), whole ? 0 : zeros + kMaxDigits, budget);
    const auto narrowed = [&](const std::optional<Automaton>& other) {
        return all && other ? all->intersect(*other, budget) : std::nullopt;
    };
    if (low > 0) all = narrowed(beside(Decimal(low), 1, budget));
    if (!std::isinf(high)) all = narrowed(beside(Decimal(high), -1, budget));
    for (const long double divisor : range.divisors) {
        if (!all || !budget.spend(16)) return std::nullopt;
        all = narrowed(multiples(Decimal(divisor), budget));
    }
    return all;
}

}  // namespace reprise::json_schema
