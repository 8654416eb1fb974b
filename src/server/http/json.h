#pragma once

#include <cstdint>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace reprise::server {

using Json = nlohmann::ordered_json;

/// On one line. Bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value);

/// Throws an Error that says where, unless `body` is a JSON object.
Json parse_body(std::string_view body);

/// The same, for a JSON array.
Json parse_list_body(std::string_view body);

/// As parse_body(), but once a conversation has an answer, bytes that are not UTF-8 become U+FFFD. They are
/// then likely to be in a history that its user cannot edit.
Json parse_chat_body(std::string_view body);

/// A value in a request, with the name that an error about it should give: `messages[2].role`.
/// A null is the same as no value. Asking for what the value is not throws an `invalid` Error.
class Field {
public:
    /// The whole body, which must outlive this and the fields taken from it.
    explicit Field(const Json& body) : value_(&body) {}
    explicit Field(Json&&) = delete;

    /// A member of this object. Those of an absent object are absent.
    Field operator[](std::string_view key) const;

    /// Whether there is a value.
    explicit operator bool() const { return value_ != nullptr; }

    [[nodiscard]] const std::string& name() const { return name_; }

    [[nodiscard]] bool is_string() const;
    [[nodiscard]] bool is_number() const;
    [[nodiscard]] bool is_array() const;
    [[nodiscard]] bool is_object() const;
    [[nodiscard]] bool is_false() const;

    /// Whether it is absent, or an empty string or array.
    [[nodiscard]] bool is_blank() const;

    [[nodiscard]] const std::string& string() const;
    [[nodiscard]] std::vector<Field> elements() const;
    [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const;

    /// The value as JSON, with its members in their order.
    [[nodiscard]] std::string json() const;

    /// One string or an array of them, as a list. An absent value is an empty list.
    [[nodiscard]] std::vector<std::string> strings() const;

    [[nodiscard]] std::vector<Field> elements_if_any() const {
        return *this ? elements() : std::vector<Field>();
    }
    [[nodiscard]] std::string string_or(std::string_view fallback) const {
        return *this ? string() : std::string(fallback);
    }
    [[nodiscard]] bool boolean_or(bool fallback) const;

    [[nodiscard]] int64_t integer(int64_t min = std::numeric_limits<int64_t>::min(),
                                  int64_t max = std::numeric_limits<int64_t>::max()) const;

    [[nodiscard]] float number(float min = std::numeric_limits<float>::lowest(),
                               float max = std::numeric_limits<float>::max()) const;

    /// Throws an Error that reads "`name` problem".
    [[noreturn]] void refuse(std::string_view problem) const;

private:
    Field(const Json* value, std::string name);

    /// Refuses, saying what the value should have been and what it was.
    [[noreturn]] void expected(std::string_view kind) const;

    const Json* value_;
    std::string name_;
};

/// Parses a request's body in time and memory that are linear in its size. Throws an `invalid` Error that
/// says where it is not JSON, or which limit it passes. An escape that is half of a surrogate pair becomes
/// U+FFFD.
Json read_json(std::string_view body);

}  // namespace reprise::server
