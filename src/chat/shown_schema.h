#pragma once

#include <cstddef>
#include <string_view>

#include "chat/jinja/value.h"

/// Other spellings of a tool's schema, for templates that understand only a part of JSON Schema. They change
/// what the model is shown, and never what is enforced.
namespace reprise::chat {

/// The schema with each `$ref` and `allOf` written out in place, an `anyOf` of one schema and null as that
/// schema, and a `type` wherever one is implied. A reference to an enclosing schema becomes just its type,
/// and so does any once `budget` is spent, which counts the bytes that references add. Throws an Error if
/// `json` is beyond the limits of a schema.
jinja::Dict written_out(std::string_view json, size_t& budget);

/// A schema in which every part has one type and a description. Keywords other than `properties`, `required`,
/// `items` and an `enum` of strings are appended to the description, as JSON.
jinja::Dict simplified(const jinja::Dict& schema);

/// The member `key` of a schema, if it is of that kind, and else null.
const jinja::Value* member_of(const jinja::Dict& schema, const char* key, jinja::Value::Kind kind);

}  // namespace reprise::chat
