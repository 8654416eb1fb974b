#pragma once

#include <optional>
#include <string_view>

#include "chat/json_schema/schema.h"
#include "chat/json_schema/value.h"

/// Checks on one keyword of a schema that do not need its subschemas.
namespace reprise::json_schema {

/// If a keyword's value has the wrong type, returns what it should be, as in "a number". A null counts as
/// absent, and a member that is not a keyword may have any value.
std::optional<std::string_view> expected_of(const Value& member);

/// Whether it is `true`, or an object with nothing but annotations.
bool allows_anything(const Value& schema);

/// If a member of `schema` is a keyword that is never enforced, the types of the values that could violate
/// it.
Types never_enforced_for(const Value& member, const Value& schema);

}  // namespace reprise::json_schema
