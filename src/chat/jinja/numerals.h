#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Numbers from text, as Python's `int` and `float` read them: with white space around, a sign, and
// underscores between digits.
namespace reprise::jinja {

/// With a `base` of 0, a prefix such as `0x` gives it. Absent also if 64 bits are too few.
std::optional<int64_t> parse_integer(std::string_view text, int64_t base);

std::optional<double> parse_float(std::string_view text);

}  // namespace reprise::jinja
