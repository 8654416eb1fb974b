#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "chat/json_schema/automaton.h"

namespace reprise::json_schema {

/// Numbers have at most this many digits on either side of the point, unless their range needs more.
constexpr size_t kMaxDigits = 20;

/// The numbers that a schema allows.
struct NumberRange {
    struct Bound {
        long double value = 0;
        bool is_exclusive = false;

        auto operator<=>(const Bound&) const = default;
    };
    static constexpr long double kInfinity = std::numeric_limits<long double>::infinity();

    Bound min{-kInfinity};
    Bound max{kInfinity};
    std::vector<long double> divisors;  ///< Each is positive.

    void narrow(const NumberRange& other);
    [[nodiscard]] bool has(long double number) const;

    auto operator<=>(const NumberRange&) const = default;
};

/// An automaton for the decimal spellings, without sign or exponent, of the range's numbers on one side of
/// zero. Returns nothing if it needs too many states.
std::optional<Automaton> numerals(const NumberRange& range, bool negative, bool whole, Budget& budget);

}  // namespace reprise::json_schema
