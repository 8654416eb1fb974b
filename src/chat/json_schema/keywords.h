#pragma once

#include <optional>
#include <string_view>

#include "chat/json_schema/schema.h"
#include "chat/json_schema/value.h"

/// What can be said of one member of a schema without reading the schemas below it.
namespace reprise::json_schema {

/// What a keyword's value must be, as in "a number", if it is something else. Null stands for no value, and a
/// member that is no keyword may have any.
std::optional<std::string_view> expected_of(const Value& member);

/// Whether it is `true`, or an object with nothing but annotations.
bool allows_anything(const Value& schema);

/// The types of the values that could break a member of `schema`, if it is a keyword that is never enforced.
Types never_enforced_for(const Value& member, const Value& schema);

}  // namespace reprise::json_schema
