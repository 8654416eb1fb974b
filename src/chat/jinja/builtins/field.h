#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "chat/jinja/value.h"

namespace reprise::jinja {

/// The parts of Python's format specification for one value. A character that is absent is 0.
struct FormatField {
    Text fill{" "};
    char align = 0;
    char sign = 0;
    bool is_alternate = false;
    int64_t width = 0;
    char grouping = 0;
    std::optional<int64_t> precision;
    char type = 0;
};

Text format_field(const Value& value, const FormatField& field);

/// Formats a non-negative number as printf's `%.{precision}{type}` does, regardless of the locale.
std::string format_float(double magnitude, char type, int64_t precision);

/// Removes the first character if it is one of `choices`, and returns it; or else 0.
char take_one_of(std::string_view& rest, std::string_view choices);

/// Removes leading digits, and returns their value.
std::optional<int64_t> take_number(std::string_view& rest);

}  // namespace reprise::jinja
