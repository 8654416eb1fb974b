#include "chat/json_schema/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "chat/json_schema/converter.h"
#include "chat/json_schema/document.h"
#include "chat/json_schema/value.h"

namespace reprise::json_schema {
namespace {

constexpr size_t kMaxGrammarBytes = 1UZ << 20U;
constexpr size_t kMaxNamedInError = 8;

/// The keyword of the nearest union that gives a schema more than one shape.
std::string_view first_choice(const Node& root) {
    std::set<const Node*> seen;
    for (Nodes pending{&root}; !pending.empty();) {
        const Node* const node = pending.back();
        pending.pop_back();
        if (!seen.insert(node).second) continue;
        for (const auto& [keyword, branches] : node->unions) {
            if (branches.size() > 1) return keyword;
            pending.append_range(branches);
        }
    }
    return "anyOf";
}

/// What the branches of a union say about one property.
struct Listing {
    Property property;
    size_t branches_requiring = 0;
    std::set<std::string_view> choices;
    bool is_any_string = false;

    void add(const Shape& shape, Resolver& resolver) {
        const auto constants = resolver.constants(shape);
        if (!constants) {
            property.types |= shape.types();
            is_any_string = is_any_string || shape.types().has(Type::string);
            return;
        }
        for (const Value* constant : *constants) {
            property.types |= {constant->type};
            if (constant->type == Type::string && choices.insert(constant->text).second)
                property.choices.push_back(constant->text);
        }
    }
};

}  // namespace

struct Builder::Parts {
    /// Builds the rules for one notation.
    struct Speller {
        Speller(RuleSet& rules, Resolver& references, const Notation& notation)
            : syntax(rules, notation), converter(rules, syntax, references) {}

        JsonSyntax syntax;
        Converter converter;
    };

    std::set<std::shared_ptr<const SchemaDocument>> documents;
    RuleSet grammar;
    Resolver resolver;
    std::map<Notation, Speller> spellers;
    std::string own_rules;
    size_t own_count = 0;

    Speller& speller(const Notation& notation = {}) {
        return spellers.try_emplace(notation, grammar, resolver, notation).first->second;
    }

    Nodes root_of(const Schema& schema) { return {&(*documents.insert(schema.document_).first)->root()}; }

    std::vector<Shape> object_shapes(const Schema& schema) {
        std::vector<Shape> shapes;
        for (const Nodes& nodes : resolver.expand(root_of(schema))) {
            Shape shape = resolver.merge(nodes);
            if (shape.types().has(Type::object)) shapes.push_back(std::move(shape));
        }
        return shapes;
    }

    std::string keep(Symbol rule) {
        if (grammar.can_match(rule)) return grammar.keep(rule);
        const std::string reason = grammar.why_not(rule);
        throw Error(ErrorKind::invalid,
                    "is satisfied by nothing: " + (reason.empty() ? "it is not an object" : reason));
    }

    std::string text_until(std::string_view terminator, bool inclusive) {
        assert(!terminator.empty());
        Budget budget(100'000);
        const std::optional<Automaton> texts = Automaton::until(decode(terminator), inclusive, budget);
        if (!texts) throw Error(ErrorKind::invalid, "has too long a terminator");
        return keep(speller().syntax.verbatim(*texts));
    }
};

std::string to_grammar(std::string_view schema_json, std::vector<RelaxedKeyword>* relaxed) {
    Builder builder;
    const Schema schema(schema_json);
    const std::string root = builder.rule_for(schema, schema.is_blank() ? Types{Type::object} : Types::all());
    if (relaxed) *relaxed = builder.relaxed(schema);
    return builder.finish(root);
}

std::string literal(std::string_view text) {
    return spell_literal(decode(text));
}

Schema::Schema(std::string_view json, Strictness strictness)
    : document_(std::make_shared<SchemaDocument>(json, strictness)) {}

bool Schema::is_blank() const {
    return document_->is_blank();
}

bool Schema::is_strict() const {
    return document_->root().limits.is_strict;
}

Builder::Builder() : parts_(std::make_unique<Parts>()) {}
Builder::~Builder() = default;
Builder::Builder(Builder&&) noexcept = default;
Builder& Builder::operator=(Builder&&) noexcept = default;

std::string Builder::add_rule(std::string_view hint, std::string_view body) {
    const auto is_foreign = [](char c) {
        return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9');
    };
    std::string name(hint.substr(0, 24));
    std::ranges::replace_if(name, is_foreign, '-');
    name += fmt::format("-{}", ++parts_->own_count);
    parts_->own_rules += fmt::format("{} ::= {}\n", name, body.empty() ? "\"\"" : body);
    return name;
}

std::string Builder::rule_for(const Schema& schema, Types types, const Notation& notation) {
    return parts_->keep(parts_->speller(notation).converter.convert(parts_->root_of(schema), types));
}

std::string Builder::rule_for(const Schema& schema, std::string_view property, Types types,
                              const Notation& notation) {
    Converter& converter = parts_->speller(notation).converter;
    Alternatives listing;
    Alternatives others;  // Branches that do not name the property count only if none does.
    for (const Shape& shape : parts_->object_shapes(schema)) {
        const bool is_listed = std::ranges::any_of(
            shape.nodes, [&](const Node* node) { return node->properties.contains(property); });
        const Symbol rule = converter.convert(parts_->resolver.property(shape, property), types);
        (is_listed && parts_->grammar.can_match(rule) ? listing : others).push_back({rule});
    }
    return parts_->keep(parts_->grammar.choice(listing.empty() ? others : listing));
}

std::vector<Property> Builder::properties(const Schema& schema) {
    Resolver& resolver = parts_->resolver;
    const std::vector<Shape> shapes = parts_->object_shapes(schema);
    std::vector<Listing> listings;
    std::map<std::string_view, size_t> places;
    for (const Shape& shape : shapes) {
        for (const auto& [name, is_required] : resolver.names(shape)) {
            const Nodes schemas = resolver.property(shape, name);
            if (!parts_->grammar.can_match(parts_->speller().converter.convert(schemas, Types::all())))
                continue;
            const auto [place, is_new] = places.try_emplace(name, listings.size());
            if (is_new) listings.push_back({.property = {.name = std::string(name)}});
            Listing& listing = listings[place->second];
            if (is_required) ++listing.branches_requiring;
            for (const Nodes& nodes : resolver.expand(schemas)) listing.add(resolver.merge(nodes), resolver);
        }
    }
    std::vector<Property> properties;
    for (Listing& listing : listings) {
        listing.property.required = listing.branches_requiring == shapes.size();
        if (listing.is_any_string) listing.property.choices.clear();
        properties.push_back(std::move(listing.property));
    }
    return properties;
}

bool Builder::invites_others(const Schema& schema) {
    return std::ranges::any_of(parts_->object_shapes(schema), [&](const Shape& shape) {
        const Nodes others = parts_->resolver.other_property(shape, {});
        return json_schema::invites_others(shape) &&
               parts_->grammar.can_match(parts_->speller().converter.convert(others, Types::all()));
    });
}

void Builder::relax_whole_object(const Schema& schema, bool has_others) {
    Resolver& resolver = parts_->resolver;
    const std::vector<Shape> shapes = parts_->object_shapes(schema);
    if (shapes.size() > 1) resolver.relax(first_choice(*parts_->root_of(schema).front()), "#");
    for (const Shape& shape : shapes) {
        resolver.relax_unenforced(shape, {Type::object});
        const auto names = resolver.names(shape);
        const auto required = std::ranges::count_if(names, [](const auto& name) { return name.second; });
        const Count count = shape.limits.members;
        if (std::cmp_greater(count.min, required)) resolver.relax("minProperties", shape.where());
        if (count.is_bounded() && (has_others || count.max < names.size()))
            resolver.relax("maxProperties", shape.where());
        if (const Node* node = shape.with_constants()) resolver.relax("enum", node->where);
        if (!resolver.property_names(shape).empty()) resolver.relax("propertyNames", shape.where());
        if (!std::ranges::all_of(shape.nodes,
                                 [](const Node* node) { return node->pattern_properties.empty(); }))
            resolver.relax("patternProperties", shape.where());
        // Another property may have any value, and any name, even a listed one.
        const bool are_others_free =
            names.empty() && resolver.expand(resolver.other_property(shape, {})) == std::vector<Nodes>(1);
        if (has_others && !are_others_free) resolver.relax("additionalProperties", shape.where());
    }
}

std::string Builder::some_of(std::span<const MemberRule> members, const std::string& other,
                             std::string_view separator) {
    RuleSet& grammar = parts_->grammar;
    std::vector<Member> all;
    for (const auto& [name, is_required] : members) all.push_back({{grammar.named(name)}, is_required});
    return parts_->keep(in_any_order(grammar, all, other.empty() ? grammar.add({}) : grammar.named(other),
                                     decode(separator)));
}

std::vector<RelaxedKeyword> Builder::relaxed(const Schema& schema) {
    std::vector<RelaxedKeyword> all = parts_->resolver.take_relaxed();
    if (all.empty() || !schema.is_strict()) return all;
    std::string list;
    for (const RelaxedKeyword& one : all | std::views::take(kMaxNamedInError))
        list += fmt::format("{}`{}` at {}", list.empty() ? "" : ", ", one.keyword, one.at);
    throw Error(ErrorKind::invalid,
                fmt::format("is strict, but has what cannot be enforced: {}. Leave that out, or set `strict` "
                            "to false and validate the answer",
                            list));
}

std::string Builder::space() {
    return parts_->keep(parts_->speller().syntax.space());
}

std::string Builder::text_without(std::string_view terminator) {
    return parts_->text_until(terminator, /*inclusive=*/false);
}

std::string Builder::text_through(std::string_view terminator) {
    return parts_->text_until(terminator, /*inclusive=*/true);
}

std::string Builder::finish(std::string_view root) const {
    std::string text = fmt::format("root ::= {}\n{}{}", root, parts_->own_rules, parts_->grammar.print());
    if (text.size() > kMaxGrammarBytes)
        throw Error(ErrorKind::invalid, "needs a grammar of over 1 MiB: simplify it");
    return text;
}

}  // namespace reprise::json_schema
