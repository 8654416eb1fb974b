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

/// One way to satisfy a schema, with no references or unions left: the own keywords of all its nodes hold.
struct Shape {
    Nodes nodes;
    Limits limits;

    /// The types to write. A schema with `properties` and no `type` is meant for objects, and so on.
    [[nodiscard]] Types types() const;

    /// The first node that lists constants, or null.
    [[nodiscard]] const Node* with_constants() const;

    [[nodiscard]] std::string_view where() const;
};

/// Works out what schemas mean together. Wherever it takes or gives `Nodes`, all of them must hold.
/// The documents must outlive it. Throws an Error once they have taken too much work.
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

    /// Notes a keyword that an answer could break.
    void relax(std::string_view keyword, std::string_view where);
    /// Notes those of a shape that are never enforced, and that a value of one of `types` could break.
    void relax_unenforced(const Shape& shape, Types types);
    /// Notes those of `minX` and `maxX` that `enforced` lacks of `wanted`. `noun` is the X.
    void relax_count(std::string_view noun, Count wanted, Count enforced, std::string_view where);
    /// The first notes since the last call, each once.
    std::vector<RelaxedKeyword> take_relaxed() { return std::exchange(relaxed_, {}); }

    const Pattern& pattern(std::string_view source);

    void spend(size_t steps);

    /// For automata. When this is spent, what needs one is relaxed.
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
