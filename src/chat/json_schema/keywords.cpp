#include "chat/json_schema/keywords.h"

#include <algorithm>
#include <initializer_list>
#include <map>

#include "chat/json_schema/formats.h"

namespace reprise::json_schema {
namespace {

/// A kind of value that keywords take.
struct Operand {
    std::string_view name;
    bool (*fits)(const Value&);
};

template <Type Wanted>
bool is_of(const Value& value) {
    return Types{Wanted}.has(value.type);
}

template <Type Container, bool (*Fits)(const Value&)>
bool is_all(const Value& value) {
    return value.type == Container && std::ranges::all_of(value.children, Fits);
}

template <bool (*First)(const Value&), bool (*Second)(const Value&)>
bool is_either(const Value& value) {
    return First(value) || Second(value);
}

constexpr auto kIsSchema = is_either<is_of<Type::object>, is_of<Type::boolean>>;
constexpr auto kIsNames = is_all<Type::array, is_of<Type::string>>;

std::map<std::string_view, Operand> make_operands() {
    std::map<std::string_view, Operand> operands;
    const auto add = [&](Operand operand, std::initializer_list<std::string_view> keywords) {
        for (const std::string_view keyword : keywords) operands.emplace(keyword, operand);
    };
    add({"any value", [](const Value& /*value*/) { return true; }}, {"const"});
    add({"a string", is_of<Type::string>}, {"pattern", "format", "$ref", "$dynamicRef", "$recursiveRef"});
    add({"true or false", is_of<Type::boolean>}, {"uniqueItems", "nullable"});
    add({"a number", is_of<Type::number>}, {"minimum", "maximum"});
    add({"a number", is_either<is_of<Type::number>, is_of<Type::boolean>>},
        {"exclusiveMinimum", "exclusiveMaximum"});
    add({"a number above zero", [](const Value& value) { return value.is_number() && value.number > 0; }},
        {"multipleOf"});
    add({"an integer of at least zero",
         [](const Value& value) { return value.type == Type::integer && value.number >= 0; }},
        {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains",
         "maxContains"});
    add({"an array", is_of<Type::array>}, {"enum", "prefixItems"});
    add({"an array of strings", kIsNames}, {"required"});
    add({"a string or an array of strings", is_either<is_of<Type::string>, kIsNames>}, {"type"});
    add({"an array of one or more schemas",
         [](const Value& value) { return value.type == Type::array && !value.children.empty(); }},
        {"allOf", "anyOf", "oneOf"});
    add({"an object", is_of<Type::object>},
        {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"});
    add({"an object of arrays of strings", is_all<Type::object, kIsNames>}, {"dependentRequired"});
    add({"an object of schemas or arrays of strings", is_all<Type::object, is_either<kIsSchema, kIsNames>>},
        {"dependencies"});
    add({"a schema", is_either<kIsSchema, is_of<Type::array>>}, {"items"});
    add({"a schema", kIsSchema},
        {"not", "if", "then", "else", "contains", "additionalItems", "additionalProperties", "propertyNames",
         "unevaluatedItems", "unevaluatedProperties"});
    return operands;
}

const Operand* operand_of(std::string_view keyword) {
    static const std::map<std::string_view, Operand> operands = make_operands();
    const auto found = operands.find(keyword);
    return found == operands.end() ? nullptr : &found->second;
}

bool asks_something(const Value* schema) {
    return schema != nullptr && schema->type != Type::null && !allows_anything(*schema);
}

/// A format that comes with a pattern, as zod's do, is taken to be just a name for that pattern.
bool is_unknown_format(const Value& format, const Value& schema) {
    return pattern_of_format(format.text).empty() && !is_any_text(format.text) &&
           schema.find("pattern") == nullptr;
}

}  // namespace

std::optional<std::string_view> expected_of(const Value& member) {
    const Operand* const operand = operand_of(member.key);
    const bool is_absent = member.type == Type::null && member.key != "type";
    if (operand == nullptr || is_absent || operand->fits(member)) return std::nullopt;
    return operand->name;
}

bool allows_anything(const Value& schema) {
    const auto is_keyword = [](const Value& member) { return operand_of(member.key) != nullptr; };
    return schema.is_true() ||
           (schema.type == Type::object && std::ranges::none_of(schema.children, is_keyword));
}

Types never_enforced_for(const Value& member, const Value& schema) {
    const std::string_view keyword = member.key;
    if (member.type == Type::null) return {};
    if (keyword == "$recursiveRef") return Types::all();
    if (keyword == "if" && (asks_something(schema.find("then")) || asks_something(schema.find("else"))))
        return Types::all();
    if (keyword == "format" && is_unknown_format(member, schema)) return {Type::string};
    if (keyword == "contains" || (keyword == "unevaluatedItems" && asks_something(&member)))
        return {Type::array};
    if (keyword == "unevaluatedProperties" && asks_something(&member) && !schema.find("additionalProperties"))
        return {Type::object};
    const auto is_rule = [](const Value& value) {
        return value.type != Type::array && asks_something(&value);
    };
    if ((keyword == "dependentSchemas" || keyword == "dependencies") &&
        std::ranges::any_of(member.children, is_rule))
        return {Type::object};
    return {};
}

}  // namespace reprise::json_schema
