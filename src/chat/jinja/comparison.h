#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include "chat/jinja/value.h"

// Truth, equality and order, as Python has them. Marks play no part.
namespace reprise::jinja {

enum class Relation : uint8_t { equal, unequal, less, less_equal, greater, greater_equal, in, not_in };

bool is_true(const Value& value);

bool equal(const Value& left, const Value& right);

/// The same for values that are equal.
size_t hash(const Value& value);

/// Fails for types that have no order between them.
std::partial_ordering compare(const Value& left, const Value& right);

bool holds(const Value& left, Relation relation, const Value& right);

}  // namespace reprise::jinja
