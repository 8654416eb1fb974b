#include "chat/json_schema/resolver.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "chat/json_schema/value.h"

namespace reprise::json_schema {
namespace {

constexpr size_t kMaxReferenceDepth = 256;

/// Unions that must all hold multiply the number of shapes. A union that would exceed this many is ignored.
constexpr size_t kMaxProduct = 256;
constexpr size_t kMaxRelaxations = 64;

/// Removes duplicates, keeping the first of each.
template <class T>
void remove_repeats(std::vector<T>& list) {
    if (list.size() < 2) return;
    std::set<T> seen;
    std::vector<T> kept;
    for (T& item : list) {
        if (seen.insert(item).second) kept.push_back(std::move(item));
    }
    list = std::move(kept);
}

}  // namespace

Types Shape::types() const {
    return limits.types == Types::all() && !limits.implied.empty() ? limits.implied : limits.types;
}

const Node* Shape::with_constants() const {
    const auto found =
        std::ranges::find_if(nodes, [](const Node* node) { return node->constants.has_value(); });
    return found == nodes.end() ? nullptr : *found;
}

std::string_view Shape::where() const {
    return nodes.empty() ? std::string_view("#") : nodes.front()->where;
}

std::vector<Nodes> Resolver::expand(const Nodes& schemas) {
    std::vector<Nodes> ways(1);
    for (const Node* schema : schemas) {
        if (!multiply(ways, expand(*schema, 0))) relax("anyOf", schema->where);
    }
    tidy(ways);
    return ways;
}

/// A node that refers back to itself with no object or array in between finds its own entry still empty,
/// which ends the recursion.
const std::vector<Nodes>& Resolver::expand(const Node& node, size_t depth) {
    if (depth > kMaxReferenceDepth) {
        throw Error(ErrorKind::invalid,
                    fmt::format("chains more than {} references and unions at {}: simplify it",
                                kMaxReferenceDepth, node.where));
    }
    const auto [entry, is_new] = expanded_.try_emplace(&node);
    if (!is_new) return entry->second;

    std::vector<Nodes> ways(1);
    for (size_t index = 0; index <= node.unions.size(); ++index) {
        if (node.constrains && index == node.unions_before_properties) multiply(ways, {{&node}});
        if (index == node.unions.size()) break;
        std::vector<Nodes> choices;
        for (const Node* branch : node.unions[index].branches) {
            for (const Nodes& choice : expand(*branch, depth + 1)) {
                spend(2 + choice.size());
                choices.push_back(choice);
            }
        }
        tidy(choices);
        if (!multiply(ways, choices)) relax(node.unions[index].keyword, node.where);
    }
    if (node.or_else) ways.push_back({node.or_else});
    tidy(ways);
    return entry->second = std::move(ways);
}

bool Resolver::multiply(std::vector<Nodes>& ways, const std::vector<Nodes>& choices) {
    if (choices.size() == 1) {
        spend(ways.size() * (1 + choices[0].size()));
        for (Nodes& way : ways) way.insert(way.end(), choices[0].begin(), choices[0].end());
        return true;
    }
    if (ways.size() > 1 && ways.size() * choices.size() > kMaxProduct) return false;
    std::vector<Nodes> product;
    for (const Nodes& way : ways) {
        for (const Nodes& choice : choices) {
            spend(2 + way.size() + choice.size());
            Nodes& both = product.emplace_back(way);
            both.insert(both.end(), choice.begin(), choice.end());
        }
    }
    ways = std::move(product);
    return true;
}

void Resolver::tidy(std::vector<Nodes>& ways) {
    for (Nodes& way : ways) {
        spend(way.size());
        remove_repeats(way);
    }
    remove_repeats(ways);
}

Shape Resolver::merge(const Nodes& nodes) {
    spend(4 + nodes.size());
    Shape shape{.nodes = nodes};
    for (const Node* node : nodes) shape.limits.narrow(node->limits);
    return shape;
}

Nodes Resolver::element(const Shape& shape, size_t index) {
    spend(1 + shape.nodes.size());
    Nodes schemas;
    for (const Node* node : shape.nodes) {
        const Node* const schema =
            index < node->first_items.size() ? node->first_items[index] : node->other_items;
        if (schema) schemas.push_back(schema);
    }
    return schemas;
}

Nodes Resolver::property(const Shape& shape, std::string_view name) {
    const size_t cost = 1 + name.size() / 8;
    spend(cost * (1 + shape.nodes.size()));
    const std::u32string characters = decode(name);
    Nodes schemas;
    for (const Node* node : shape.nodes) {
        const auto listed = node->properties.find(name);
        bool is_other = listed == node->properties.end();
        if (!is_other) schemas.push_back(listed->second);
        for (const auto& [source, schema] : node->pattern_properties) {
            spend(4 * cost);
            const Pattern& names = pattern(source);
            if (!names.is_exact) relax("patternProperties", node->where);
            if (!names.texts.accepts(characters)) continue;
            is_other = false;
            if (names.is_exact) schemas.push_back(schema);
        }
        if (is_other && node->other_properties) schemas.push_back(node->other_properties);
    }
    return schemas;
}

Nodes Resolver::other_property(const Shape& shape, const std::set<std::string_view>& matched) {
    Nodes schemas;
    for (const Node* node : shape.nodes) {
        spend(1 + node->pattern_properties.size());
        const size_t before = schemas.size();
        for (const auto& [source, schema] : node->pattern_properties) {
            if (matched.contains(source)) schemas.push_back(schema);
        }
        if (schemas.size() == before && node->other_properties) schemas.push_back(node->other_properties);
    }
    return schemas;
}

Nodes Resolver::property_names(const Shape& shape) {
    spend(shape.nodes.size());
    Nodes schemas;
    for (const Node* node : shape.nodes) {
        if (node->property_names) schemas.push_back(node->property_names);
    }
    return schemas;
}

std::vector<std::pair<std::string_view, bool>> Resolver::names(const Shape& shape) {
    std::vector<std::pair<std::string_view, bool>> list;
    std::map<std::string_view, size_t> places;
    const auto add = [&](std::string_view name) -> bool& {
        spend(4 + name.size() / 8);
        const auto [entry, is_new] = places.try_emplace(name, list.size());
        if (is_new) list.emplace_back(name, false);
        return list[entry->second].second;
    };
    for (const Node* node : shape.nodes) std::ranges::for_each(node->names, add);
    for (const Node* node : shape.nodes) {
        for (const std::string_view name : node->required) add(name) = true;
    }
    return list;
}

std::optional<std::vector<const Value*>> Resolver::constants(const Shape& shape) {
    const Node* const node = shape.with_constants();
    if (!node) return std::nullopt;
    std::optional<std::vector<const Value*>> values = node->constants;
    if (values) std::erase_if(*values, [&](const Value* value) { return !admits(shape, *value); });
    return values;
}

bool Resolver::admits(const Nodes& schemas, const Value& value) {
    return schemas.empty() || std::ranges::any_of(expand(schemas), [&](const Nodes& nodes) {
               for (const Node* node : nodes) {
                   if (!node->exclusive.empty()) relax("oneOf", node->where);
               }
               return admits(merge(nodes), value);
           });
}

bool Resolver::admits_name(const Shape& shape, std::string_view name) {
    return admits(property_names(shape), {.type = Type::string, .text = std::string(name)});
}

bool Resolver::admits(const Shape& shape, const Value& value) {
    spend(1 + shape.nodes.size());
    if (!shape.limits.types.has(value.type)) return false;
    for (const Node* node : shape.nodes) {
        if (!node->constants) continue;
        const std::string print = value.fingerprint();
        spend(4 + print.size() / 4);
        if (!node->fingerprints.contains(print)) return false;
    }
    relax_unenforced(shape, {value.type});
    if (value.is_number()) return shape.limits.number.has(value.number);
    if (value.type == Type::string) return admits_string(shape, value.text);
    if (value.type == Type::object) return admits_object(shape, value);
    return value.type != Type::array || admits_array(shape, value);
}

bool Resolver::admits_string(const Shape& shape, std::string_view text) {
    const Limits& limits = shape.limits;
    spend((1 + limits.patterns.size() + limits.formats.size()) * (1 + text.size() / 8));
    const std::u32string characters = decode(text);
    if (!limits.length.has(characters.size())) return false;
    for (const std::string_view source : limits.patterns) {
        const Pattern& compiled = pattern(source);
        const bool is_found = compiled.texts.accepts(characters);
        if (compiled.is_exact && !is_found) return false;
        if (!compiled.is_sound || !is_found) relax("pattern", shape.where());
    }
    // A format's pattern leaves out its rare forms, so it cannot prove a string wrong.
    for (const std::string_view source : limits.formats) {
        const Pattern& compiled = pattern(source);
        if (!compiled.is_sound || !compiled.texts.accepts(characters)) relax("format", shape.where());
    }
    return true;
}

bool Resolver::admits_array(const Shape& shape, const Value& array) {
    const bool is_set = std::ranges::any_of(shape.nodes, &Node::unique_items);
    std::set<std::string> seen;
    for (size_t index = 0; index < array.children.size(); ++index) {
        const Value& item = array.children[index];
        if (!admits(element(shape, index), item)) return false;
        if (is_set && !seen.insert(item.fingerprint()).second) return false;
    }
    return shape.limits.items.has(array.children.size());
}

bool Resolver::admits_object(const Shape& shape, const Value& object) {
    for (const auto& [name, is_required] : names(shape)) {
        if (is_required && !object.find(name)) return false;
    }
    return shape.limits.members.has(object.children.size()) &&
           std::ranges::all_of(object.children, [&](const Value& member) {
               return admits_name(shape, member.key) && admits(property(shape, member.key), member);
           });
}

void Resolver::relax(std::string_view keyword, std::string_view where) {
    const auto is_same = [&](const RelaxedKeyword& known) {
        return known.keyword == keyword && known.at == where;
    };
    if (relaxed_.size() < kMaxRelaxations && std::ranges::none_of(relaxed_, is_same))
        relaxed_.push_back({.keyword = std::string(keyword), .at = std::string(where)});
}

void Resolver::relax_count(std::string_view noun, Count wanted, Count enforced, std::string_view where) {
    if (enforced.min < wanted.min) relax(fmt::format("min{}", noun), where);
    if (enforced.max > wanted.max) relax(fmt::format("max{}", noun), where);
}

void Resolver::relax_unenforced(const Shape& shape, Types types) {
    for (const Node* node : shape.nodes) {
        for (const auto& [keyword, about] : node->unenforced) {
            if (!(about & types).empty()) relax(keyword, node->where);
        }
    }
}

const Pattern& Resolver::pattern(std::string_view source) {
    spend(source.size() / 256);
    const auto [entry, is_new] = patterns_.try_emplace(source);
    if (is_new) entry->second = compile_pattern(source, spare_);
    return entry->second;
}

void Resolver::spend(size_t steps) {
    if (!work_.spend(steps))
        throw Error(ErrorKind::invalid,
                    "has references and unions that combine in too many ways: simplify it");
}

}  // namespace reprise::json_schema
