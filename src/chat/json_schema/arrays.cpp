// The part of the Converter that makes the rules for arrays.

#include <algorithm>
#include <bit>
#include <set>

#include "chat/json_schema/converter.h"

namespace reprise::json_schema {
namespace {

/// Keeping items distinct takes a rule for each set of them.
constexpr size_t kMaxDistinct = 7;

}  // namespace

Sequence Converter::array(const Shape& shape) {
    if (shape.limits.items.empty()) return {nothing(shape, "minItems is above maxItems")};
    size_t tuple = 0;
    for (const Node* node : shape.nodes) tuple = std::max(tuple, node->first_items.size());
    std::optional<Alternatives> constants;
    const auto unique = std::ranges::find_if(shape.nodes, &Node::unique_items);
    if (unique != shape.nodes.end()) {
        if (tuple == 0 && scalars_.has_room()) constants = few_constants(resolver_.element(shape, 0));
        if (!constants && shape.limits.items.max > 1) resolver_.relax("uniqueItems", (*unique)->where);
    }
    return {'[', syntax_.space(),
            constants ? distinct_items(shape, *constants) : items_in_order(shape, tuple)};
}

/// From the first item to the closing bracket.
Symbol Converter::items_in_order(const Shape& shape, size_t tuple) {
    Count count = shape.limits.items;
    Sequence items;  // The first item has no comma, so it is handled separately even without a tuple.
    while (items.size() < std::min(std::max(tuple, 1UZ), count.max))
        items += value(resolver_.element(shape, items.size()));

    // The author of a tuple expects all of its items and no more, unless the schema says otherwise.
    if (tuple > 0 && std::ranges::none_of(shape.nodes, &Node::states_min_items)) {
        while (count.min < items.size() && grammar_.can_match(items[count.min])) ++count.min;
    }
    if (tuple > 0 && std::ranges::none_of(shape.nodes, &Node::other_items) && !count.is_bounded())
        count.max = std::max(tuple, count.min);

    const Sequence close{syntax_.space(), ']'};
    Sequence rest = close;
    if (count.max > items.size()) {
        const Symbol other = grammar_.add({syntax_.comma() + value(resolver_.element(shape, items.size()))});
        rest = repeat_items(shape, other, count.after(items.size())) + close;
    }
    for (size_t written = items.size(); written-- > 1;) {
        Alternatives ways{syntax_.comma() + items[written] + rest};
        if (written >= count.min) ways.push_back(close);
        rest = {grammar_.add(std::move(ways))};
    }
    Alternatives contents;
    if (!items.empty()) contents.push_back(items[0] + rest);
    if (count.min == 0) contents.emplace_back(U"]");
    return grammar_.add(std::move(contents));
}

Symbol Converter::repeat_items(const Shape& shape, Symbol item, Count count) {
    const Count enforced = grammar_.countable(count, shape.limits.is_strict);
    resolver_.relax_count("Items", count, enforced, shape.where());
    return grammar_.repeat(item, enforced);
}

/// All the values that satisfy the schemas, if these list them and they are few.
std::optional<Alternatives> Converter::few_constants(const Nodes& schemas) {
    Alternatives texts;
    std::set<std::string> seen;
    for (const Nodes& nodes : resolver_.expand(schemas)) {
        const Shape item = resolver_.merge(nodes);
        const auto constants = resolver_.constants(item);
        if (!constants) return std::nullopt;
        relax_overlap(item);
        for (const Value* constant : *constants) {
            if (seen.insert(constant->fingerprint()).second)
                texts.push_back({grammar_.add({syntax_.constant(*constant)})});
            if (texts.size() > kMaxDistinct) return std::nullopt;
        }
    }
    return texts;
}

/// From the first item to the closing bracket.
Symbol Converter::distinct_items(const Shape& shape, const Alternatives& constants) {
    const Count count = shape.limits.items;
    if (count.min > constants.size()) return nothing(shape, "there are fewer distinct items than minItems");
    std::vector<Symbol> after(1UZ << constants.size());  // By the set of items written, a bit for each.
    for (size_t used = after.size(); used-- > 0;) {
        const auto written = static_cast<size_t>(std::popcount(used));
        Alternatives next;
        for (size_t index = 0; index < constants.size() && written < count.max; ++index) {
            const size_t more = used | (1UZ << index);
            if (more != used) next.push_back(constants[index] + after[more]);
        }
        Alternatives ways{(used == 0 ? U"" : syntax_.comma()) + grammar_.add(std::move(next))};
        if (written >= count.min) ways.push_back(used == 0 ? U"]" : Sequence{syntax_.space(), ']'});
        after[used] = grammar_.add(std::move(ways));
    }
    return after[0];
}

}  // namespace reprise::json_schema
