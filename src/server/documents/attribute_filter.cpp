#include "server/documents/attribute_filter.h"

#include <fmt/format.h>

#include <algorithm>
#include <compare>
#include <map>
#include <nlohmann/json.hpp>

#include "server/fields/limits.h"

namespace reprise::server {
namespace {

/// Comparisons, compounds and listed values together.
constexpr size_t kMaxFilterParts = 4096;

using AttributeTest = std::function<bool(const Json& attributes)>;

/// Values of different types are unordered, where JSON's own order would put every string above every number.
std::partial_ordering compare_attribute(const Json& attributes, const std::string& key, const Json& value) {
    const auto found = attributes.find(key);
    const bool is_comparable = found != attributes.end() &&
                               (found->type() == value.type() || (found->is_number() && value.is_number()));
    return is_comparable ? *found <=> value : std::partial_ordering::unordered;
}

class FilterReader {
public:
    AttributeTest read(const Field& filter) {
        static const std::map<std::string, bool (*)(std::partial_ordering), std::less<>> comparisons{
            {"eq", [](std::partial_ordering order) { return std::is_eq(order); }},
            {"ne", [](std::partial_ordering order) { return std::is_neq(order); }},
            {"gt", [](std::partial_ordering order) { return std::is_gt(order); }},
            {"gte", [](std::partial_ordering order) { return std::is_gteq(order); }},
            {"lt", [](std::partial_ordering order) { return std::is_lt(order); }},
            {"lte", [](std::partial_ordering order) { return std::is_lteq(order); }}};
        const std::string type = filter["type"].string();
        count(filter);
        if (type == "and" || type == "or") return read_compound(filter["filters"], type == "and");
        if (type == "in" || type == "nin") return read_membership(filter, type == "in");
        const auto comparison = comparisons.find(type);
        if (comparison == comparisons.end())
            filter["type"].refuse("must be eq, ne, gt, gte, lt, lte, in, nin, and or or");
        return [holds = comparison->second, key = read_phrase(filter["key"]),
                value = read_value(filter["value"])](const Json& attributes) {
            return holds(compare_attribute(attributes, key, value));
        };
    }

private:
    AttributeTest read_compound(const Field& filters, bool needs_all) {
        std::vector<AttributeTest> tests;
        for (const Field& filter : filters.elements()) tests.push_back(read(filter));
        return [tests = std::move(tests), needs_all](const Json& attributes) {
            const auto passes = [&](const AttributeTest& test) { return test(attributes); };
            return needs_all ? std::ranges::all_of(tests, passes) : std::ranges::any_of(tests, passes);
        };
    }

    AttributeTest read_membership(const Field& filter, bool is_wanted) {
        std::vector<Json> values;
        for (const Field& value : filter["value"].elements()) values.push_back(read_value(value));
        return [values = std::move(values), key = read_phrase(filter["key"]),
                is_wanted](const Json& attributes) {
            const auto is_equal = [&](const Json& value) {
                return std::is_eq(compare_attribute(attributes, key, value));
            };
            return std::ranges::any_of(values, is_equal) == is_wanted;
        };
    }

    Json read_value(const Field& value) {
        count(value);
        require_attribute_value(value);
        return Json::parse(value.json());
    }

    void count(const Field& part) {
        if (++parts_ > kMaxFilterParts)
            part.refuse(fmt::format("is too much: a filter has at most {} parts", kMaxFilterParts));
    }

    size_t parts_ = 0;
};

}  // namespace

documents::AttributeFilter read_attribute_filter(const Field& filter) {
    return [test = FilterReader().read(filter)](const documents::Attributes& attributes) {
        return test(Json::parse(attributes));
    };
}

void require_attribute_value(const Field& value) {
    if (!value || value.is_array() || value.is_object())
        value.refuse("must be a string, a number or a boolean");
    if (value.is_string()) read_phrase(value);
}

}  // namespace reprise::server
