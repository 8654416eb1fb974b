#include "chat/json_schema/converter.h"

#include <fmt/format.h>

namespace reprise::json_schema {
namespace {

/// References can nest deeply enough to overflow the stack, so values below this depth are converted later.
constexpr size_t kMaxInlineDepth = 32;

}  // namespace

Symbol Converter::convert(const Nodes& schemas, Types types) {
    depth_ = 0;
    const Symbol rule = value(schemas, types);
    while (!postponed_.empty()) {
        const auto [key, promised] = postponed_.front();
        postponed_.pop_front();
        grammar_.define(promised, any_shape(*key));
    }
    return rule;
}

Symbol Converter::value(const Nodes& schemas, Types types) {
    const std::string endless =
        "at " + (schemas.empty() ? "#" : schemas.front()->where) + ", it contains itself without end";
    auto& entry = *values_.try_emplace({resolver_.expand(schemas), types}).first;
    const auto& key = entry.first;
    if (key.first.empty()) return grammar_.nothing(endless);
    return grammar_.once(entry.second, endless, [&] {
        if (depth_ < kMaxInlineDepth) return any_shape(key);
        return postponed_.emplace_back(&key, grammar_.declare(endless)).second;
    });
}

Symbol Converter::any_shape(const Key& key) {
    ++depth_;
    Alternatives forms;
    for (const Nodes& nodes : key.first) add_forms(resolver_.merge(nodes), key.second, forms);
    --depth_;
    return grammar_.choice(std::move(forms));
}

/// Always adds at least one alternative. If nothing can match, that one carries the reason.
void Converter::add_forms(const Shape& shape, Types types, Alternatives& forms) {
    const size_t before = forms.size();
    const auto add = [&](Sequence form) {
        resolver_.spend(1 + form.size() / 4);
        forms.push_back(std::move(form));
    };
    relax_overlap(shape);
    if (const auto constants = resolver_.constants(shape)) {
        for (const Value* constant : *constants) {
            if (types.has(constant->type)) add(syntax_.constant(*constant));
        }
        if (forms.size() == before) add({nothing(shape, "no value of `enum` or `const` fits")});
        return;
    }
    types &= shape.types();
    resolver_.relax_unenforced(shape, types);
    if (types.empty()) add({nothing(shape, "no type is allowed")});
    if (types.has(Type::null)) add(syntax_.word("null"));
    if (types.has(Type::boolean)) forms.insert(forms.end(), {syntax_.word("true"), syntax_.word("false")});
    if (types.has(Type::integer)) add(number(shape, /*whole=*/!types.has(Type::number)));
    if (types.has(Type::string)) add(string(shape));
    if (types.has(Type::array)) add(array(shape));
    if (types.has(Type::object)) add(object(shape));
}

void Converter::relax_overlap(const Shape& shape) {
    for (const Node* node : shape.nodes) {
        if (node->exclusive.size() > 1 && overlap_.may_satisfy_several(shape, node->exclusive))
            resolver_.relax("oneOf", node->where);
    }
}

Sequence Converter::string(const Shape& shape) {
    if (shape.limits.length.empty()) return {nothing(shape, "minLength is above maxLength")};
    const Symbol rest = scalars_.rest_of_string(shape);
    if (!grammar_.can_match(rest)) return {nothing(shape, "no string has its pattern, format and length")};
    return syntax_.open_string() + rest;
}

Sequence Converter::number(const Shape& shape, bool whole) {
    const Symbol rule = scalars_.number(shape, whole);
    if (grammar_.can_match(rule)) return {rule};
    return {nothing(shape, whole ? "no integer is in its range" : "no number is in its range")};
}

Symbol Converter::nothing(const Shape& shape, std::string_view why) {
    return grammar_.nothing(fmt::format("at {}, {}", shape.where(), why));
}

}  // namespace reprise::json_schema
