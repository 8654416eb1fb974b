#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "base/relaxed_keyword.h"
#include "chat/json_schema/automaton.h"
#include "chat/json_schema/node.h"
#include "chat/json_schema/pattern.h"

namespace reprise::json_schema {

/// One alternative of a schema, with all references and unions expanded. A value must satisfy the keywords of
/// all its nodes.
struct Shape {
    Nodes nodes;
    Limits limits;

    /// The types to generate. A schema with `properties` and no `type` is meant for objects, and so on.
    [[nodiscard]] Types types() const;

    /// The first node that lists constants, or null.
    [[nodiscard]] const Node* with_constants() const;

    [[nodiscard]] std::string_view where() const;
};

/// Combines schemas. In every `Nodes` that it takes or returns, all of the nodes must hold. The documents
/// must outlive it. It throws an Error once they have taken too much work.
class Resolver {
public:
    /// The nodes of each shape that a value may have.
    std::vector<Nodes> expand(const Nodes& schemas);
    Shape merge(const Nodes& nodes);

    Nodes element(const Shape& shape, size_t index);
    Nodes property(const Shape& shape, std::string_view name);

    /// The same for any name that the shape does not list, and that matches just these of its patterns.
    Nodes other_property(const Shape& shape, const std::set<std::string_view>& matched);
    Nodes property_names(const Shape& shape);

    /// The names that the shape lists or requires, in order, and whether each is required.
    std::vector<std::pair<std::string_view, bool>> names(const Shape& shape);

    /// The constants that the shape lists and that the rest of it allows. Nothing if it lists none.
    std::optional<std::vector<const Value*>> constants(const Shape& shape);

    /// Whether the value is valid, as far as can be told. The keywords that cannot be checked are relaxed.
    bool admits(const Nodes& schemas, const Value& value);
    bool admits(const Shape& shape, const Value& value);
    bool admits_name(const Shape& shape, std::string_view name);

    /// Records a keyword that an answer could violate.
    void relax(std::string_view keyword, std::string_view where);
    /// Records the shape's keywords that are never enforced, and that a value of one of `types` could
    /// violate.
    void relax_unenforced(const Shape& shape, Types types);
    /// Records `minX` or `maxX` if `enforced` is looser than `wanted` on that side. `noun` is the X.
    void relax_count(std::string_view noun, Count wanted, Count enforced, std::string_view where);
    /// Returns the keywords recorded since the last call, without duplicates and up to a limit.
    std::vector<RelaxedKeyword> take_relaxed() { return std::exchange(relaxed_, {}); }

    const Pattern& pattern(std::string_view source);

    void spend(size_t steps);

    /// The budget for automata. Once it is spent, keywords that need an automaton are relaxed.
    Budget& spare() { return spare_; }

private:
    const std::vector<Nodes>& expand(const Node& node, size_t depth);
    /// False if the product would be too large. `ways` then stays as it is.
    bool multiply(std::vector<Nodes>& ways, const std::vector<Nodes>& choices);
    void tidy(std::vector<Nodes>& ways);
    bool admits_string(const Shape& shape, std::string_view text);
    bool admits_array(const Shape& shape, const Value& array);
    bool admits_object(const Shape& shape, const Value& object);

    std::vector<RelaxedKeyword> relaxed_;
    Budget work_{3'000'000};
    Budget spare_{6'000'000};
    std::map<const Node*, std::vector<Nodes>> expanded_;
    std::map<std::string_view, Pattern> patterns_;
};

}  // namespace reprise::json_schema
