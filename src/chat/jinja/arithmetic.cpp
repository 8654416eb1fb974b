#include "chat/jinja/arithmetic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "chat/jinja/budget.h"
#include "chat/jinja/builtins/formatting.h"
#include "chat/jinja/errors.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

void check_overflow(bool has_overflowed) {
    if (has_overflowed) fail("an integer needs more than 64 bits");
}

int64_t power(int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1) check_overflow(__builtin_mul_overflow(result, base, &result));
        if (exponent > 1) check_overflow(__builtin_mul_overflow(base, base, &base));
    }
    return result;
}

// Python's remainder has the sign of the divisor, and its quotient rounds down.
template <class Number>
Number floored(Number remainder, Number divisor) {
    return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double on_floats(double a, Operator op, double b) {
    switch (op) {
        case Operator::add:
            return a + b;
        case Operator::subtract:
            return a - b;
        case Operator::multiply:
            return a * b;
        case Operator::divide:
            return a / b;
        case Operator::floor_divide:
            return std::copysign(std::round((a - floored(std::fmod(a, b), b)) / b), a / b);
        case Operator::modulo:
            return std::copysign(floored(std::fmod(a, b), b), b);
        default:
            if (a == 0 && b < 0) fail("division by zero");
            return std::pow(a, b);
    }
}

int64_t on_integers(int64_t a, Operator op, int64_t b) {
    int64_t result = 0;
    switch (op) {
        case Operator::add:
            check_overflow(__builtin_add_overflow(a, b, &result));
            return result;
        case Operator::subtract:
            check_overflow(__builtin_sub_overflow(a, b, &result));
            return result;
        case Operator::multiply:
            check_overflow(__builtin_mul_overflow(a, b, &result));
            return result;
        case Operator::floor_divide:
            if (b == -1) return on_integers(0, Operator::subtract, a);
            return a / b - (floored(a % b, b) == a % b ? 0 : 1);
        case Operator::modulo:
            return b == -1 ? 0 : floored(a % b, b);
        default:
            return power(a, b);
    }
}

Value on_numbers(const Value& left, Operator op, const Value& right) {
    const bool divides = op == Operator::divide || op == Operator::floor_divide || op == Operator::modulo;
    if (divides && right.number() == 0) fail("division by zero");
    const bool gives_fraction = op == Operator::divide || (op == Operator::power && right.number() < 0);
    if (left.is_integral() && right.is_integral() && !gives_fraction) {
        return on_integers(left.integer(), op, right.integer());
    }
    return on_floats(left.number(), op, right.number());
}

Value concatenate(Value left, const Value& right) {
    if (!left.is(Kind::string) || is_markup(left) || left.object().use_count() > 1) left = to_text(left);
    StringObject& string = string_object(left);
    print(string.text, right);
    string.length.store(StringObject::kUncounted, std::memory_order_relaxed);
    return left;
}

Value add_markup(const Value& left, const Value& right) {
    Text sum = to_markup(left).text();
    sum.append(to_markup(right).text());
    return make_string(std::move(sum), true);
}

Value add_sequences(Value left, const Value& right) {
    if (left.object().use_count() > 1 || is_tuple(left)) {
        left = make_sequence(left.list(), is_tuple(left) ? Flavor::tuple : Flavor::list);
    }
    budget::allocate(right.list().size(), sizeof(Value));
    List& items = list_object(left).items;
    items.insert(items.end(), right.list().begin(), right.list().end());
    return left;
}

bool is_repeatable(const Value& value) {
    return value.is(Kind::string) || is_tuple(value) || has_flavor(value, Flavor::list);
}

Value repeat(const Value& sequence, int64_t times) {
    const size_t count = std::max<int64_t>(times, 0);
    if (sequence.is(Kind::string)) return string_like(sequence, repeated(sequence.text(), count));
    List items;
    for (size_t done = 0; done < count && !sequence.list().empty(); ++done) {
        budget::allocate(sequence.list().size(), sizeof(Value));
        items.insert(items.end(), sequence.list().begin(), sequence.list().end());
    }
    return make_sequence(std::move(items), is_tuple(sequence) ? Flavor::tuple : Flavor::list);
}

[[noreturn]] void fail_operands(const Value& left, Operator op, const Value& right) {
    static constexpr std::array kSigns{"+", "-", "*", "/", "//", "%", "**"};
    const std::string what = std::string("cannot apply ") + kSigns.at(std::to_underlying(op)) + " to ";
    if (left.is(Kind::undefined)) fail_type(what + type_name(right) + " and", left);
    fail_type(what + type_name(left) + " and", right);
}

}  // namespace

Value calculate(Value left, Operator op, const Value& right) {
    if (op == Operator::concatenate) return concatenate(std::move(left), right);
    if (left.is_number() && right.is_number()) return on_numbers(left, op, right);
    if (op == Operator::add) {
        if (left.is(Kind::string) && right.is(Kind::string)) {
            return is_markup(left) || is_markup(right) ? add_markup(left, right)
                                                       : concatenate(std::move(left), right);
        }
        const bool are_lists = has_flavor(left, Flavor::list) && has_flavor(right, Flavor::list);
        if (are_lists || (is_tuple(left) && is_tuple(right))) return add_sequences(std::move(left), right);
    }
    if (op == Operator::multiply) {
        if (is_repeatable(left) && right.is_integral()) return repeat(left, right.integer());
        if (left.is_integral() && is_repeatable(right)) return repeat(right, left.integer());
    }
    if (op == Operator::modulo && left.is(Kind::string)) return format_percent(left, right);
    fail_operands(left, op, right);
}

int64_t to_integer(double number) {
    check_overflow(std::isnan(number) || number < -0x1p63 || number >= 0x1p63);
    return static_cast<int64_t>(number);
}

}  // namespace reprise::jinja
