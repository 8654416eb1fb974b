#pragma once

#include <cstdint>

#include "chat/jinja/value.h"

namespace reprise::jinja {

enum class Operator : uint8_t { add, subtract, multiply, divide, floor_divide, modulo, power, concatenate };

/// Python's binary operators, and Jinja's `~`. A string or list to which `left` is the only reference is
/// extended in place. Fails if an integer would need more than 64 bits.
Value calculate(Value left, Operator op, const Value& right);

/// Drops the fraction. Fails if the rest needs more than 64 bits.
int64_t to_integer(double number);

}  // namespace reprise::jinja
