#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "chat/json_schema/schema.h"

namespace reprise::json_schema {

/// A JSON value. Unlike nlohmann's, it keeps the order of its members, and still finds one without a linear
/// search.
struct Value {
    Type type = Type::null;  ///< A whole number is an `integer`, however it is written.
    std::string text;        ///< A string's content, or how any other scalar is written.
    long double number = 0;  ///< Holds any 64-bit integer.
    std::string key;         ///< Set for a member of an object.
    std::vector<Value> children;
    /// The positions of an object's children, by key.
    std::map<std::string, size_t, std::less<>> index;

    /// Throws an Error if `json` is malformed, or beyond the limits of a schema.
    static Value parse(std::string_view json);

    /// Null unless this is an object with such a member.
    [[nodiscard]] const Value* find(std::string_view name) const;

    [[nodiscard]] bool is_number() const { return type == Type::integer || type == Type::number; }
    [[nodiscard]] bool is_true() const { return type == Type::boolean && text == "true"; }

    /// A string that is equal for exactly those values that JSON Schema considers equal.
    [[nodiscard]] std::string fingerprint() const;
};

/// The characters of UTF-8 text, with U+FFFD for what is ill-formed.
std::u32string decode(std::string_view text);

/// Quotes `text` as a JSON string, with only the necessary escapes.
std::string quote(std::string_view text);

/// The end of `text`, cut to fit in a message.
std::string shorten(std::string_view text);

}  // namespace reprise::json_schema
