#include "chat/shown_schema.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "chat/jinja/to_json.h"
#include "chat/json_schema/references.h"

namespace reprise::chat {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;
using ValueKind = Value::Kind;

bool has_type(const Dict& schema, std::string_view type) {
    const Value* given = member_of(schema, "type", ValueKind::string);
    return given != nullptr && given->text().bytes() == type;
}

bool is_list_of_strings(const Value& value) {
    return value.is(ValueKind::list) && !value.list().empty() &&
           std::ranges::all_of(value.list(), [](const Value& item) { return item.is(ValueKind::string); });
}

/// Adds what `schema` lacks, and unites the properties.
void merge_schema(Dict& schema, const Dict& other) {
    for (const auto& [key, value] : other) {
        const Value* own = schema.find(key);
        const std::string& name = key.text().bytes();
        if (own == nullptr) {
            schema.set(key, value);
        } else if (name == "properties" && own->is(ValueKind::dict) && value.is(ValueKind::dict)) {
            Dict both = own->dict();
            for (const auto& [property, part] : value.dict()) both.set(property, part);
            schema.set(key, std::move(both));
        } else if (name == "required" && own->is(ValueKind::list) && value.is(ValueKind::list)) {
            List both = own->list();
            both.append_range(value.list());
            schema.set(key, std::move(both));
        }
    }
}

/// Pydantic and Zod write an optional value as a choice between it and null.
void unwrap_optional(Dict& schema) {
    const Value* choices = member_of(schema, "anyOf", ValueKind::list);
    if (choices == nullptr) return;
    List others = choices->list();
    const size_t nulls =
        std::erase_if(others, [](const Value& choice) { return has_type(choice.dict(), "null"); });
    if (others.size() != 1) return;
    schema.erase("anyOf");
    merge_schema(schema, others.front().dict());
    if (nulls > 0) schema.set("nullable", true);
}

void add_implied_type(Dict& schema) {
    if (const Value* only = schema.find("const"); only != nullptr && schema.find("enum") == nullptr)
        schema.set("enum", List{*only});
    if (schema.find("type") != nullptr) return;
    if (schema.find("properties") != nullptr) {
        schema.set("type", "object");
    } else if (schema.find("items") != nullptr) {
        schema.set("type", "array");
    } else if (const Value* values = schema.find("enum"); values != nullptr && is_list_of_strings(*values)) {
        schema.set("type", "string");
    }
}

class SchemaWriter {
public:
    using Node = json_schema::Value;
    using Type = json_schema::Type;

    SchemaWriter(const Node& root, size_t& budget) : references_(root), budget_(budget) {}

    /// `resource` is the schema that `#` refers to.
    Dict write(const Node& node, const Node& resource) {
        Dict schema;
        if (node.type != Type::object) return schema;
        const Node& base = json_schema::References::is_resource(node) ? node : resource;
        enclosing_.push_back(&node);
        for (const Node& member : node.children) {
            if (member.key != "$defs" && member.key != "definitions" && member.key != "allOf")
                schema.set(member.key, write_member(member, base));
        }
        if (const Node* reference = node.find("$ref")) write_reference(reference->text, base, schema);
        if (const Node* parts = node.find("allOf")) {
            for (const Node& part : parts->children) merge_schema(schema, write(part, base));
        }
        enclosing_.pop_back();
        unwrap_optional(schema);
        add_implied_type(schema);
        return schema;
    }

private:
    Value write_member(const Node& member, const Node& base) {
        const std::string& key = member.key;
        if (member.type == Type::object && key == "properties") {
            Dict properties;
            for (const Node& property : member.children) {
                charge(property);
                properties.set(property.key, write(property, base));
            }
            return properties;
        }
        if (member.type == Type::object && (key == "items" || key == "additionalProperties"))
            return write(member, base);
        if (member.type != Type::array || (key != "anyOf" && key != "oneOf" && key != "prefixItems"))
            return copy(member);
        List schemas;
        for (const Node& part : member.children) {
            charge(part);
            schemas.emplace_back(write(part, base));
        }
        return schemas;
    }

    void write_reference(std::string_view reference, const Node& base, Dict& schema) {
        constexpr size_t kMaxEnclosing = 32;
        const json_schema::References::Target target = references_.resolve(reference, base);
        if (target.value == nullptr) return;
        schema.erase("$ref");
        if (budget_ == 0 || enclosing_.size() > kMaxEnclosing ||
            std::ranges::contains(enclosing_, target.value)) {
            if (const Node* type = target.value->find("type"); type != nullptr && type->type == Type::string)
                merge_schema(schema, {{"type", type->text}});
            return;
        }
        ++open_references_;
        charge(*target.value);
        merge_schema(schema, write(*target.value, *target.resource));
        --open_references_;
    }

    Value copy(const Node& node) {
        charge(node);
        if (node.type == Type::string) return node.text;
        if (node.type == Type::array) {
            List items;
            for (const Node& item : node.children) items.push_back(copy(item));
            return items;
        }
        if (node.type != Type::object) return Value::from_json(node.text);
        Dict members;
        for (const Node& member : node.children) members.set(member.key, copy(member));
        return members;
    }

    /// References that refer to each other can double the size at each step.
    void charge(const Node& node) {
        constexpr size_t kPunctuation = 4;
        if (open_references_ > 0)
            budget_ -= std::min(budget_, node.key.size() + node.text.size() + kPunctuation);
    }

    json_schema::References references_;
    size_t& budget_;
    std::vector<const Node*> enclosing_;
    size_t open_references_ = 0;
};

/// The first of a schema's types that is not null.
Value main_type(const Dict& schema) {
    const Value* given = schema.find("type");
    if (given == nullptr) return "string";
    for (const Value& type : given->is(ValueKind::list) ? given->list() : List{*given}) {
        if (type.is(ValueKind::string) && type.text().bytes() != "null") return type;
    }
    return "string";
}

Dict simplified_part(const Value& part) {
    return simplified(part.is(ValueKind::dict) ? part.dict() : Dict());
}

}  // namespace

const Value* member_of(const Dict& schema, const char* key, ValueKind kind) {
    const Value* member = schema.find(key);
    return member != nullptr && member->is(kind) ? member : nullptr;
}

Dict written_out(std::string_view json, size_t& budget) {
    const json_schema::Value root = json_schema::Value::parse(json);
    return SchemaWriter(root, budget).write(root, root);
}

Dict simplified(const Dict& schema) {
    const Value type = main_type(schema);
    Dict simple{{"type", type}};
    Dict rest;
    std::string description;
    for (const auto& [key, value] : schema) {
        const std::string& name = key.text().bytes();
        if (name == "description" && value.is(ValueKind::string)) {
            description = value.text().bytes();
        } else if (name == "properties" && value.is(ValueKind::dict)) {
            Dict properties;
            for (const auto& [property, part] : value.dict()) properties.set(property, simplified_part(part));
            simple.set(key, std::move(properties));
        } else if (name == "items" && value.is(ValueKind::dict)) {
            simple.set(key, simplified(value.dict()));
        } else if ((name == "required" || name == "enum") && is_list_of_strings(value)) {
            simple.set(key, value);
        } else if (name != "type" || !has_type(schema, type.text().bytes())) {
            rest.set(key, value);
        }
    }
    if (!rest.empty())
        description.append(description.empty() ? "" : " ").append(jinja::to_json(rest, {}).bytes());
    simple.set("description", std::move(description));
    if (type.text().bytes() == "object") merge_schema(simple, {{"properties", Dict()}, {"required", List()}});
    if (type.text().bytes() == "array" && simple.find("items") == nullptr)
        simple.set("items", simplified({}));
    return simple;
}

}  // namespace reprise::chat
