#include "chat/json_schema/references.h"

#include <charconv>
#include <cstdint>
#include <ranges>

namespace reprise::json_schema {
namespace {

std::string_view text_of(const Value& schema, std::string_view keyword) {
    const Value* const member = schema.find(keyword);
    return member && member->type == Type::string ? member->text : std::string_view();
}

template <class Number>
bool parse(std::string_view digits, Number& number, int base) {
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    return error == std::errc() && end == digits.data() + digits.size();
}

/// Undoes the escapes of a URI and of a JSON pointer.
std::string unescape(std::string_view step) {
    std::string key;
    while (!step.empty()) {
        uint8_t byte = 0;
        size_t size = 1;
        if (step.starts_with("~0") || step.starts_with("~1")) {
            key += step[1] == '0' ? '~' : '/';
            size = 2;
        } else if (step.size() >= 3 && step[0] == '%' && parse(step.substr(1, 2), byte, 16)) {
            key += static_cast<char>(byte);
            size = 3;
        } else {
            key += step[0];
        }
        step.remove_prefix(size);
    }
    return key;
}

const Value* follow(const Value* value, std::string_view pointer) {
    for (const auto part : pointer | std::views::split('/') | std::views::drop(1)) {
        const std::string_view step(part);
        size_t index = 0;
        const bool is_index = value->type == Type::array && parse(step, index, 10);
        value = is_index && index < value->children.size() ? &value->children[index]
                                                           : value->find(unescape(step));
        if (!value) break;
    }
    return value;
}

}  // namespace

References::References(const Value& root) : root_(root) {
    add_names(root);
}

void References::add_name(std::string_view name, const Value& value) {
    if (named_.emplace(name, &value).first->second != &value) ambiguous_.emplace(name);
}

void References::add_names(const Value& value) {
    if (const std::string_view id = text_of(value, "$id"); !id.empty()) {
        add_name(id.ends_with('#') ? id.substr(0, id.size() - 1) : id, value);
        add_name(id.substr(id.rfind('/') + 1), value);  // For a relative reference.
    }
    for (const std::string_view keyword : {"$anchor", "$dynamicAnchor"}) {
        if (const std::string_view anchor = text_of(value, keyword); !anchor.empty())
            add_name("#" + std::string(anchor), value);
    }
    for (const Value& child : value.children) add_names(child);
}

References::Target References::resolve(std::string_view reference, const Value& resource) const {
    const std::string_view address = reference.substr(0, reference.find('#'));
    const std::string_view fragment = reference.substr(address.size());
    const Value* base = &resource;
    if (!address.empty()) {
        const auto found = named_.find(address);
        if (found == named_.end()) return {.is_remote = true};
        base = found->second;
    }
    const bool is_ambiguous = ambiguous_.contains(address) || ambiguous_.contains(fragment);
    if (fragment.size() > 1 && fragment[1] != '/') {
        const auto found = named_.find(fragment);
        return {.value = found == named_.end() ? nullptr : found->second,
                .resource = base,
                .is_ambiguous = is_ambiguous};
    }
    if (const Value* value = follow(base, fragment))
        return {.value = value, .resource = base, .is_ambiguous = is_ambiguous};
    // Schema generators that give each part an `$id` often still use `#` for the root.
    return {.value = follow(&root_, fragment), .resource = &root_};
}

bool References::is_resource(const Value& schema) {
    const std::string_view id = text_of(schema, "$id");
    return !id.empty() && !id.starts_with('#');
}

}  // namespace reprise::json_schema
