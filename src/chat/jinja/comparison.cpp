#include "chat/jinja/comparison.h"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "chat/jinja/budget.h"
#include "chat/jinja/objects.h"
#include "chat/jinja/strings.h"

namespace reprise::jinja {
namespace {

bool are_like_sequences(const Value& left, const Value& right) {
    if (!left.is(Kind::list) || has_flavor(left, Flavor::generator)) return false;
    return has_flavor(right, list_object(left).flavor) || (is_tuple(left) && is_tuple(right));
}

std::partial_ordering compare_numbers(const Value& left, const Value& right) {
    if (left.is_integral() && right.is_integral()) return left.integer() <=> right.integer();
    return left.number() <=> right.number();
}

bool equal_dicts(const Dict& left, const Dict& right) {
    return left.size() == right.size() && std::ranges::all_of(left, [&](const Dict::Entry& entry) {
               const Value* other = right.find(entry.first);
               return other && equal(entry.second, *other);
           });
}

bool contains(const Value& container, const Value& item) {
    switch (container.kind()) {
        case Kind::undefined:
            return false;
        case Kind::string:
            if (!item.is(Kind::string)) fail_type("cannot search a string for", item);
            return find(container.text().bytes(), item.text().bytes()) != std::string::npos;
        case Kind::dict:
            return container.dict().find(item) != nullptr;
        case Kind::list: {
            List& items = list_object(container).items;
            const auto match =
                std::ranges::find_if(items, [&](const Value& other) { return equal(item, other); });
            const bool is_found = match != items.end();
            if (has_flavor(container, Flavor::generator)) {
                budget::scan(items.size() * sizeof(Value));
                items.erase(items.begin(), is_found ? match + 1 : match);
            }
            return is_found;
        }
        default:
            fail_type("cannot search in", container);
    }
}

}  // namespace

bool is_true(const Value& value) {
    switch (value.kind()) {
        case Kind::undefined:
        case Kind::none:
            return false;
        case Kind::string:
            return !value.text().empty();
        case Kind::list:
            return !value.list().empty() || has_flavor(value, Flavor::generator);
        case Kind::dict:
            return !value.dict().empty();
        case Kind::object:
            return true;
        default:
            return value.number() != 0;
    }
}

bool equal(const Value& left, const Value& right) {
    if (left.is(Kind::string) && right.is(Kind::string)) {
        const std::string& a = left.text().bytes();
        const std::string& b = right.text().bytes();
        if (a.size() != b.size()) {
            budget::spend();
            return false;
        }
        budget::scan(a.size());
        return a == b;
    }
    const budget::Level level;
    if (left.is_number() && right.is_number()) return std::is_eq(compare_numbers(left, right));
    if (left.kind() != right.kind()) return false;
    if (left.is(Kind::undefined) || left.object() == right.object()) return true;
    if (left.is(Kind::dict)) return equal_dicts(left.dict(), right.dict());
    return are_like_sequences(left, right) && std::ranges::equal(left.list(), right.list(), equal);
}

size_t hash(const Value& value) {
    const budget::Level level;
    if (value.is_number()) return std::hash<double>()(value.number());
    if (value.is(Kind::string)) {
        budget::scan(value.text().size());
        return std::hash<std::string>()(value.text().bytes());
    }
    if (value.is(Kind::object)) return std::hash<const Object*>()(value.object().get());
    size_t combined = std::to_underlying(value.kind());
    if (is_tuple(value)) {
        for (const Value& item : value.list()) combined = combined * 1'000'003 + hash(item);
    }
    return combined;
}

std::partial_ordering compare(const Value& left, const Value& right) {
    const budget::Level level;
    if (left.is_number() && right.is_number()) return compare_numbers(left, right);
    if (left.is(Kind::string) && right.is(Kind::string)) {
        budget::scan(std::min(left.text().size(), right.text().size()));
        return left.text().bytes() <=> right.text().bytes();  // UTF-8 sorts as its code points do.
    }
    if (!are_like_sequences(left, right)) {
        const bool blames_left = left.is(Kind::undefined);
        fail_type("cannot order " + type_name(blames_left ? right : left) + " and",
                  blames_left ? left : right);
    }
    const auto [a, b] = std::ranges::mismatch(left.list(), right.list(), equal);
    if (a != left.list().end() && b != right.list().end()) return compare(*a, *b);
    return left.list().size() <=> right.list().size();
}

bool holds(const Value& left, Relation relation, const Value& right) {
    switch (relation) {
        case Relation::equal:
            return equal(left, right);
        case Relation::unequal:
            return !equal(left, right);
        case Relation::less:
            return std::is_lt(compare(left, right));
        case Relation::less_equal:
            return std::is_lteq(compare(left, right));
        case Relation::greater:
            return std::is_gt(compare(left, right));
        case Relation::greater_equal:
            return std::is_gteq(compare(left, right));
        case Relation::in:
            return contains(right, left);
        case Relation::not_in:
            return !contains(right, left);
    }
    std::unreachable();
}

}  // namespace reprise::jinja
