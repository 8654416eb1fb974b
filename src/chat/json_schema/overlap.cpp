#include "chat/json_schema/overlap.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.h"
#include "chat/json_schema/converter.h"

namespace reprise::json_schema {
namespace {

/// Branches may be recursive, and what distinguishes them is usually near the top.
constexpr size_t kMaxProofDepth = 3;

bool counts_meet(Count a, const Count& b) {
    a.narrow(b);
    return !a.empty();
}

bool ranges_meet(NumberRange a, const NumberRange& b) {
    a.narrow(b);
    return a.min.value < a.max.value || a.has(a.min.value);
}

bool writes_only_listed(const Shape& shape) {
    return !invites_others(shape) && shape.limits.members.min == 0 &&
           std::ranges::all_of(shape.nodes,
                               [](const Node* node) { return node->pattern_properties.empty(); });
}

}  // namespace

bool Overlap::may_satisfy_several(const Shape& shape, const Nodes& branches) try {
    const auto is_met = [&](const Node* branch) { return may_satisfy(shape, Nodes{branch}, 0); };
    return std::ranges::count_if(branches, is_met) > 1;
} catch (const Error&) {
    return true;  // The proof has run out of budget.
}

bool Overlap::may_satisfy(const Nodes& written, const Nodes& rival, size_t depth) {
    return depth > kMaxProofDepth || std::ranges::any_of(resolver_.expand(written), [&](const Nodes& nodes) {
               return may_satisfy(resolver_.merge(nodes), rival, depth);
           });
}

bool Overlap::may_satisfy(const Shape& written, const Nodes& rival, size_t depth) {
    return std::ranges::any_of(resolver_.expand(rival), [&](const Nodes& nodes) {
        return may_satisfy(written, resolver_.merge(nodes), depth);
    });
}

bool Overlap::may_satisfy(const Shape& written, const Shape& rival, size_t depth) {
    for (const Shape* listing : {&written, &rival}) {
        const Node* const node = listing->with_constants();
        if (node == nullptr || !node->constants) continue;
        return std::ranges::any_of(*node->constants, [&](const Value* value) {
            return resolver_.admits(rival, *value) && resolver_.admits(written, *value);
        });
    }
    const Types both = written.types() & rival.limits.types;
    return both.has(Type::null) || both.has(Type::boolean) ||
           (both.has(Type::integer) && ranges_meet(written.limits.number, rival.limits.number)) ||
           (both.has(Type::string) && strings_may_satisfy(written.limits, rival.limits)) ||
           (both.has(Type::array) && arrays_may_satisfy(written, rival, depth)) ||
           (both.has(Type::object) && objects_may_satisfy(written, rival, depth));
}

bool Overlap::strings_may_satisfy(const Limits& written, const Limits& rival) {
    if (!counts_meet(written.length, rival.length)) return false;
    Automaton texts = Automaton::anything();
    for (const auto* sources : {&written.patterns, &written.formats, &rival.patterns}) {
        for (const std::string_view source : *sources) {
            const Pattern& pattern = resolver_.pattern(source);
            if (pattern.is_exact) texts = texts.intersect(pattern.texts, resolver_.spare()).value_or(texts);
        }
    }
    return !texts.empty();
}

bool Overlap::arrays_may_satisfy(const Shape& written, const Shape& rival, size_t depth) {
    if (!counts_meet(written.limits.items, rival.limits.items)) return false;
    return std::max(written.limits.items.min, rival.limits.items.min) == 0 ||
           may_satisfy(resolver_.element(written, 0), resolver_.element(rival, 0), depth + 1);
}

bool Overlap::objects_may_satisfy(const Shape& written, const Shape& rival, size_t depth) {
    auto required = resolver_.names(written) | std::ranges::to<std::map<std::string_view, bool>>();
    for (const auto& [name, is_required] : resolver_.names(rival)) {
        if (!is_required) continue;
        if (!required.contains(name) && writes_only_listed(written)) return false;
        required[name] = true;
    }
    return std::ranges::all_of(required, [&](const auto& entry) {
        const auto& [name, is_required] = entry;
        return !is_required ||
               may_satisfy(resolver_.property(written, name), resolver_.property(rival, name), depth + 1);
    });
}

}  // namespace reprise::json_schema
