#include "hub/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "hub/download/shared_file.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

const nlohmann::json* null() {
    static const nlohmann::json value;
    return &value;
}

}  // namespace

struct JsonField::Document {
    nlohmann::json root;
    std::string origin;
};

JsonField::JsonField() : JsonField(std::make_shared<Document>(), null(), "") {}

JsonField::JsonField(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string path)
    : document_(std::move(document)), value_(value), path_(std::move(path)) {}

JsonField JsonField::parse(std::string_view text, std::string origin) {
    const auto document = std::make_shared<const Document>(
        nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false), std::move(origin));
    if (document->root.is_discarded()) {
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is not valid JSON: it is cut short or damaged", document->origin));
    }
    return {document, &document->root, ""};
}

JsonField JsonField::read(const std::filesystem::path& path, std::string origin) {
    return parse(read_text(path).value_or(""), std::move(origin));
}

bool JsonField::is_null() const {
    return value_->is_null();
}

bool JsonField::is_text() const {
    return value_->is_string();
}

bool JsonField::is_array() const {
    return value_->is_array();
}

JsonField JsonField::operator[](std::string_view key) const {
    if (!is_null() && !value_->is_object()) fail_invalid("an object");
    const auto found = value_->find(key);
    return field(key, found == value_->end() ? null() : &*found);
}

std::string JsonField::text() const {
    if (!is_text()) fail_invalid("a string");
    return value_->get<std::string>();
}

uint64_t JsonField::count() const {
    if (!value_->is_number_unsigned()) fail_invalid("a whole number");
    return value_->get<uint64_t>();
}

double JsonField::number() const {
    if (!value_->is_number()) fail_invalid("a number");
    return value_->get<double>();
}

bool JsonField::flag() const {
    if (!value_->is_boolean()) fail_invalid("true or false");
    return value_->get<bool>();
}

std::string JsonField::json() const {
    if (value_->is_structured()) fail_invalid("a string, a number or a boolean");
    return value_->dump();
}

std::string JsonField::text_or(std::string_view absent) const {
    return is_null() ? std::string(absent) : text();
}

std::vector<JsonField> JsonField::items() const {
    if (!is_null() && !is_array()) fail_invalid("an array");
    std::vector<JsonField> items;
    items.reserve(value_->size());
    for (const nlohmann::json& item : *value_) {
        items.push_back({document_, &item, fmt::format("{}[{}]", path_, items.size())});
    }
    return items;
}

std::vector<std::pair<std::string, JsonField>> JsonField::fields() const {
    if (!is_null() && !value_->is_object()) fail_invalid("an object");
    std::vector<std::pair<std::string, JsonField>> fields;
    fields.reserve(value_->size());
    for (const auto& [key, value] : value_->items()) fields.emplace_back(key, field(key, &value));
    return fields;
}

JsonField JsonField::field(std::string_view key, const nlohmann::json* value) const {
    std::string path = path_;
    append(path, ".", std::ranges::any_of(key, is_control) ? quote(key) : std::string(key));
    return {document_, value, std::move(path)};
}

std::string JsonField::describe(std::string_view shown) const {
    constexpr size_t kLongest = 300;
    std::string value(shown);
    if (value.empty() && is_null()) value = "missing";
    // Printing a nested value recurses, and untrusted JSON may be nested arbitrarily deep.
    if (value.empty())
        value = value_->is_structured() ? fmt::format("an {}", value_->type_name()) : value_->dump();
    if (value.size() > kLongest) value = value.substr(0, kLongest) + "...";
    return fmt::format("{}: {} is {}", document_->origin, path_.empty() ? "the content" : path_, value);
}

void JsonField::fail_invalid(std::string_view expected) const {
    throw Error(ErrorKind::invalid, fmt::format("{}, but should be {}", describe({}), expected));
}

void JsonField::fail_unsupported(std::string_view supported, std::string_view shown) const {
    throw Error(ErrorKind::unsupported,
                fmt::format("{}, and the import supports only {}: use a GGUF of this model", describe(shown),
                            supported));
}

std::string quote(std::string_view text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace reprise::hub
