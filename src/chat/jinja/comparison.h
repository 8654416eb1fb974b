#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include "chat/jinja/value.h"

// Truthiness, equality and ordering, as in Python. Tags are ignored.
namespace reprise::jinja {

enum class Relation : uint8_t { equal, unequal, less, less_equal, greater, greater_equal, in, not_in };

bool is_true(const Value& value);

bool equal(const Value& left, const Value& right);

/// Equal values have equal hashes.
size_t hash(const Value& value);

/// Fails for types that have no order between them.
std::partial_ordering compare(const Value& left, const Value& right);

bool holds(const Value& left, Relation relation, const Value& right);

}  // namespace reprise::jinja
