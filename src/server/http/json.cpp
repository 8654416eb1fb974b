#include "server/http/json.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

/// Clients in languages with one kind of number may send 5 as 5.0.
std::optional<int64_t> whole_number(const Json& value) {
    if (value.is_number_unsigned() && !std::in_range<int64_t>(value.get<uint64_t>())) return std::nullopt;
    if (value.is_number_integer()) return value.get<int64_t>();
    if (!value.is_number_float()) return std::nullopt;
    const auto number = value.get<double>();
    if (std::trunc(number) != number || std::abs(number) > 0x1p53) return std::nullopt;
    return static_cast<int64_t>(number);
}

size_t text_bytes_in(const Json& value) {
    if (value.is_string()) return value.get_ref<const std::string&>().size();
    if (!value.is_structured()) return 0;
    size_t bytes = 0;
    for (auto member = value.begin(); member != value.end(); ++member)
        bytes += text_bytes_in(*member) + (value.is_object() ? member.key().size() : 0);
    return bytes;
}

template <class T>
std::string range_text(T min, T max) {
    if (max != std::numeric_limits<T>::max()) return fmt::format(" from {} to {}", min, max);
    return min == std::numeric_limits<T>::lowest() ? "" : fmt::format(" of at least {}", min);
}

}  // namespace

std::string to_text(const Json& value) {
    return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Json parse_body(std::string_view body) {
    Json parsed = read_json(body);
    if (!parsed.is_object()) throw Error(ErrorKind::invalid, "the body must be a JSON object");
    return parsed;
}

Json parse_list_body(std::string_view body) {
    Json parsed = read_json(body);
    if (!parsed.is_array()) throw Error(ErrorKind::invalid, "the body must be a JSON array");
    return parsed;
}

Field::Field(const Json* value, std::string name)
    : value_(value == nullptr || value->is_null() ? nullptr : value), name_(std::move(name)) {}

Field Field::operator[](std::string_view key) const {
    std::string name = fmt::format("{}{}{}", name_, name_.empty() ? "" : ".", key);
    if (value_ == nullptr) return {nullptr, std::move(name)};
    if (!value_->is_object()) expected("an object");
    const auto found = value_->find(key);
    return {found == value_->end() ? nullptr : &*found, std::move(name)};
}

bool Field::is_string() const {
    return value_ != nullptr && value_->is_string();
}

bool Field::is_number() const {
    return value_ != nullptr && value_->is_number();
}

bool Field::is_array() const {
    return value_ != nullptr && value_->is_array();
}

bool Field::is_object() const {
    return value_ != nullptr && value_->is_object();
}

bool Field::is_false() const {
    return value_ != nullptr && *value_ == false;
}

bool Field::is_blank() const {
    return value_ == nullptr || (is_string() && string().empty()) || (is_array() && value_->empty());
}

const std::string& Field::string() const {
    if (!is_string()) expected("a string");
    return value_->get_ref<const std::string&>();
}

std::vector<Field> Field::elements() const {
    if (!is_array()) expected("an array");
    std::vector<Field> fields;
    fields.reserve(value_->size());
    for (const Json& element : *value_)
        fields.push_back({&element, fmt::format("{}[{}]", name_, fields.size())});
    return fields;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
    if (value_ == nullptr || !value_->is_object()) expected("an object");
    std::vector<std::pair<std::string, Field>> fields;
    for (const auto& [key, value] : value_->get_ref<const Json::object_t&>())
        fields.emplace_back(key, Field(&value, fmt::format("{}.{:.100}", name_, key)));
    return fields;
}

std::string Field::json() const {
    if (value_ == nullptr) return "null";
    limit_text(*this, text_bytes_in(*value_));
    return to_text(*value_);
}

std::vector<std::string> Field::strings() const {
    if (value_ == nullptr) return {};
    if (is_string()) return {string()};
    if (!is_array()) expected("a string or an array of strings");
    std::vector<std::string> list;
    for (const Field& element : elements()) list.push_back(element.string());
    return list;
}

bool Field::boolean_or(bool fallback) const {
    if (value_ == nullptr) return fallback;
    if (!value_->is_boolean()) expected("true or false");
    return value_->get<bool>();
}

int64_t Field::integer(int64_t min, int64_t max) const {
    const std::optional<int64_t> number = value_ == nullptr ? std::nullopt : whole_number(*value_);
    if (!number || *number < min || *number > max) expected("an integer" + range_text(min, max));
    return *number;
}

float Field::number(float min, float max) const {
    if (!is_number() || value_->get<double>() < min || value_->get<double>() > max) {
        expected("a number" + range_text(min, max));
    }
    return value_->get<float>();
}

void Field::refuse(std::string_view problem) const {
    throw Error(ErrorKind::invalid, fmt::format("`{}` {}", name_, problem));
}

void Field::expected(std::string_view kind) const {
    if (value_ == nullptr) refuse(fmt::format("is missing: give {}", kind));
    if (value_->is_structured()) refuse(fmt::format("must be {}, not an {}", kind, value_->type_name()));
    refuse(fmt::format("must be {}, not {}", kind, is_string() ? "a string" : to_text(*value_)));
}

}  // namespace reprise::server
