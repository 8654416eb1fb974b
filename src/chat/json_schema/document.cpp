#include "chat/json_schema/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <span>
#include <utility>

#include "base/error.h"
#include "chat/json_schema/formats.h"
#include "chat/json_schema/keywords.h"
#include "chat/json_schema/references.h"
#include "chat/json_schema/value.h"

namespace reprise::json_schema {
namespace {

constexpr size_t kMaxNodes = 100'000;
constexpr size_t kMaxExclusiveBranches = 16;

/// In the order of `Type`.
constexpr std::array<std::string_view, 7> kTypeNames{"null",   "boolean", "integer", "number",
                                                     "string", "array",   "object"};

std::span<const Value> elements_of(const Value* value) {
    return value && value->type == Type::array ? value->children : std::span<const Value>();
}

/// The schema's `required` names, if it asks for nothing else.
std::span<const Value> only_required(const Value& schema) {
    const bool asks_more = std::ranges::any_of(schema.children, [](const Value& member) {
        return member.key != "required" && member.key != "title" && member.key != "description";
    });
    return elements_of(asks_more ? nullptr : schema.find("required"));
}

/// Parses the schemas that are reachable from the root. It uses a queue and not recursion, because references
/// can chain without limit.
class Reader {
public:
    Reader(const Value& root, Strictness strictness, std::deque<Node>& nodes)
        : references_(root), strictness_(strictness), nodes_(nodes) {
        node_of(root, root, "#");
    }

    void run() {
        for (; !pending_.empty(); pending_.pop_front()) {
            std::tie(node_, schema_, resource_) = pending_.front();
            if (schema_->type == Type::object) {
                read_keywords();
            } else if (schema_->type != Type::boolean) {
                report("type", "a schema must be an object, true or false");
            } else if (!schema_->is_true()) {
                set_types({});
            }
        }
    }

private:
    void read_keywords() {
        for (const Value& member : schema_->children) check(member);
        read_type();
        read_constants();
        read_number();
        read_string();
        read_array();
        read_object();
        for (const Value& member : schema_->children) read_applicator(member);
        if (const Value* nullable = schema_->find("nullable"); nullable && nullable->is_true()) {
            Node& null = add_constraint();
            null.limits.types = {Type::null};
            node_->or_else = &null;
        }
    }

    void check(const Value& member) {
        if (const std::optional<std::string_view> expected = expected_of(member)) {
            report(member.key, fmt::format("`{}` must be {}", member.key, *expected), Strictness::strict);
        } else if (const Types about = never_enforced_for(member, *schema_); !about.empty()) {
            leave_unenforced(member.key, about);
        }
    }

    void read_type() {
        const Value* const type = schema_->find("type");
        if (!type) return;
        Types types;
        for (const Value& name : type->type == Type::array ? type->children : std::span(type, 1)) {
            const auto* const found = std::ranges::find(kTypeNames, name.text);
            if (found == kTypeNames.end()) {
                report("type", "`type` must be null, boolean, integer, number, string, array or object");
                return;
            }
            types |= {static_cast<Type>(found - kTypeNames.begin())};
        }
        set_types(types);
    }

    void set_types(Types types) {
        node_->constrains = true;
        node_->limits.types = types;
    }

    void read_constants() {
        const Value* const list = find("enum", Type::array, {});
        const Value* const constant = schema_->find("const");
        if (!list && !constant) return;
        node_->constrains = true;
        std::vector<const Value*>& constants = node_->constants.emplace();
        const std::string only = constant ? constant->fingerprint() : "";
        for (const Value& value : list ? list->children : std::span(constant, 1)) {
            std::string print = value.fingerprint();
            if (constant && print != only) continue;
            node_->fingerprints.insert(std::move(print));
            constants.push_back(&value);
        }
    }

    void read_number() {
        NumberRange& range = node_->limits.number;
        const auto bound = [&](std::string_view keyword) {
            return find(keyword, Type::number, {Type::number});
        };
        const auto is_set = [&](std::string_view flag) {  // As in draft 4.
            const Value* const value = schema_->find(flag);
            return value && value->is_true();
        };
        if (const Value* min = bound("minimum")) range.min = {min->number, is_set("exclusiveMinimum")};
        if (const Value* max = bound("maximum")) range.max = {max->number, is_set("exclusiveMaximum")};
        if (const Value* min = bound("exclusiveMinimum")) range.narrow({.min = {min->number, true}});
        if (const Value* max = bound("exclusiveMaximum")) range.narrow({.max = {max->number, true}});
        if (const Value* step = bound("multipleOf"); step && step->number > 0)
            range.divisors = {step->number};
    }

    void read_string() {
        Limits& limits = node_->limits;
        limits.length = read_count("minLength", "maxLength", Type::string);
        if (const Value* pattern = find("pattern", Type::string, {Type::string}))
            limits.patterns = {pattern->text};
        if (const Value* format = schema_->find("format");
            format != nullptr && !pattern_of_format(format->text).empty()) {
            limits.formats = {pattern_of_format(format->text)};
            imply({Type::string});
        }
    }

    void read_array() {
        node_->limits.items = read_count("minItems", "maxItems", Type::array);
        node_->states_min_items = schema_->find("minItems") != nullptr;
        const Value* const unique = find("uniqueItems", Type::boolean, {Type::array});
        node_->unique_items = unique != nullptr && unique->is_true();
        const Value* const old_tuple = find("items", Type::array, {Type::array});
        const Value* const tuple = old_tuple ? old_tuple : find("prefixItems", Type::array, {Type::array});
        if (tuple) node_->first_items = read_list(*tuple);
        node_->other_items = read_child(old_tuple ? "additionalItems" : "items", Type::array);
    }

    void read_object() {
        node_->limits.members = read_count("minProperties", "maxProperties", Type::object);
        if (const Value* properties = find("properties", Type::object, {Type::object})) {
            node_->lists_properties = true;
            for (const Value& member : properties->children) {
                node_->names.emplace_back(member.key);
                node_->properties[member.key] = child(member, "properties/" + member.key);
            }
        }
        if (const Value* patterns = find("patternProperties", Type::object, {Type::object})) {
            for (const Value& member : patterns->children)
                node_->pattern_properties.emplace_back(member.key,
                                                       child(member, "patternProperties/" + member.key));
        }
        node_->other_properties = read_child("additionalProperties", Type::object);
        node_->property_names = read_child("propertyNames", Type::object);
        for (const Value& name : elements_of(find("required", Type::array, {Type::object})))
            node_->required.emplace_back(name.text);
    }

    void read_applicator(const Value& member) {
        const std::string& keyword = member.key;
        if (keyword == "properties") node_->unions_before_properties = node_->unions.size();
        if (member.type == Type::null) return;
        if (keyword == "$ref" || keyword == "$dynamicRef") read_reference(member);
        if (keyword == "not") read_negation(member);
        if (keyword == "dependentRequired" || keyword == "dependencies") read_dependencies(member);
        if (elements_of(&member).empty()) return;
        if (keyword == "anyOf") node_->unions.push_back({keyword, read_list(member)});
        if (keyword == "oneOf") node_->unions.push_back({keyword, read_exclusive(member)});
        if (keyword == "allOf") {
            for (const Node* part : read_list(member)) node_->unions.push_back({keyword, {part}});
        }
    }

    void read_reference(const Value& member) {
        const std::string_view reference = member.text;
        const auto [value, resource, is_remote, is_ambiguous] = references_.resolve(reference, *resource_);
        if (value) {
            node_->unions.push_back({member.key, {node_of(*value, *resource, reference)}});
            if (is_ambiguous) leave_unenforced(member.key, Types::all());
            return;
        }
        report(member.key,
               fmt::format("`{}` names {}, which is {}", member.key, shorten(reference),
                           is_remote ? "another document: put it in `$defs`" : "not there"),
               is_remote ? Strictness::strict : Strictness::normal);
    }

    void read_negation(const Value& negated) {
        if (allows_anything(negated)) {
            set_types({});
        } else if (const std::span<const Value> names = only_required(negated); !names.empty()) {
            node_->unions.push_back({negated.key, lacking_any(names)});
        } else if (negated.type != Type::boolean) {
            leave_unenforced(negated.key, Types::all());
        }
    }

    /// A branch that only requires properties is made exclusive of the others here. Whether the remaining
    /// branches exclude each other is checked after they are resolved.
    Nodes read_exclusive(const Value& list) {
        Nodes branches = read_list(list);
        node_->constrains = true;
        node_->exclusive = branches;
        if (branches.size() > kMaxExclusiveBranches) return branches;
        for (size_t rival = 0; rival < branches.size(); ++rival) {
            const std::span<const Value> names = only_required(list.children[rival]);
            if (names.empty()) continue;
            const Nodes failing = lacking_any(names);
            for (size_t index = 0; index < branches.size(); ++index) {
                if (index == rival) continue;
                Node& both = add_node(branches[index]->where);
                both.unions = {{list.key, {branches[index]}}, {list.key, failing}};
                branches[index] = &both;
            }
        }
        return branches;
    }

    void read_dependencies(const Value& dependencies) {
        for (const Value& member : dependencies.children) {
            if (elements_of(&member).empty()) continue;
            Node& all_there = add_constraint();
            all_there.required = {member.key};
            for (const Value& name : member.children) all_there.required.emplace_back(name.text);
            node_->unions.push_back({dependencies.key, {&lacking(member.key), &all_there}});
        }
    }

    /// The ways to violate a `required`. Any value that is not an object satisfies it.
    Nodes lacking_any(std::span<const Value> names) {
        Nodes ways;
        for (const Value& name : names) {
            Node& object = lacking(name.text);
            object.limits.types = {Type::object};
            ways.push_back(&object);
        }
        return ways;
    }

    Node& lacking(std::string_view name) {
        Node& never = add_constraint();
        never.limits.types = {};
        Node& object = add_constraint();
        object.limits.implied = {Type::object};
        object.names = {name};
        object.properties[name] = &never;
        return object;
    }

    Count read_count(std::string_view min, std::string_view max, Type about) {
        const auto read = [&](std::string_view keyword, size_t otherwise) {
            const Value* const count = find(keyword, Type::number, {about});
            return count && count->number >= 0 ? static_cast<size_t>(std::min(count->number, 1e18L))
                                               : otherwise;
        };
        return {.min = read(min, 0), .max = read(max, Count::kUnbounded)};
    }

    Nodes read_list(const Value& list) {
        Nodes nodes;
        for (const Value& element : list.children)
            nodes.push_back(child(element, list.key + '/' + std::to_string(nodes.size())));
        return nodes;
    }

    const Node* read_child(std::string_view keyword, Type about) {
        const Value* const value = schema_->find(keyword);
        if (!value || value->type == Type::null) return nullptr;
        imply({about});
        return child(*value, keyword);
    }

    /// A keyword's value. A value of the wrong type is ignored.
    const Value* find(std::string_view keyword, Type type, Types about) {
        const Value* const value = schema_->find(keyword);
        if (value == nullptr || !Types{type}.has(value->type)) return nullptr;
        imply(about);
        return value;
    }

    void imply(Types types) {
        node_->constrains = true;
        node_->limits.implied |= types;
    }

    const Node* child(const Value& schema, std::string_view path) {
        return node_of(schema, *resource_, node_->where + '/' + shorten(path));
    }

    const Node* node_of(const Value& schema, const Value& resource, std::string_view where) {
        const Node*& known = by_schema_[&schema];
        if (known) return known;
        Node& node = add_node(where);
        pending_.emplace_back(&node, &schema, References::is_resource(schema) ? &schema : &resource);
        return known = &node;
    }

    Node& add_constraint() {
        Node& node = add_node(node_->where);
        node.constrains = true;
        return node;
    }

    Node& add_node(std::string_view where) {
        if (nodes_.size() == kMaxNodes) throw Error(ErrorKind::invalid, "has too many parts: simplify it");
        Node& node = nodes_.emplace_back(shorten(where));
        node.limits.is_strict = strictness_ == Strictness::strict;
        return node;
    }

    /// Throws for a mistake if the schema is at least as strict as `refused_from`. Otherwise it relaxes the
    /// keyword.
    void report(std::string_view keyword, std::string_view mistake,
                Strictness refused_from = Strictness::normal) {
        if (strictness_ >= refused_from)
            throw Error(ErrorKind::invalid, fmt::format("is not valid at {}: {}", node_->where, mistake));
        leave_unenforced(keyword, Types::all());
    }

    void leave_unenforced(std::string_view keyword, Types about) {
        node_->constrains = true;
        node_->unenforced.push_back({keyword, about});
    }

    References references_;
    Strictness strictness_;
    std::deque<Node>& nodes_;
    std::map<const Value*, const Node*> by_schema_;
    std::deque<std::tuple<Node*, const Value*, const Value*>> pending_;

    // What is being read.
    Node* node_ = nullptr;
    const Value* schema_ = nullptr;
    const Value* resource_ = nullptr;
};

}  // namespace

SchemaDocument::SchemaDocument(std::string_view json, Strictness strictness) : json_(Value::parse(json)) {
    Reader(json_, strictness, nodes_).run();
}

}  // namespace reprise::json_schema
