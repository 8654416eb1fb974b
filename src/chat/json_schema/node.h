#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/json_schema/numbers.h"
#include "chat/json_schema/ranges.h"
#include "chat/json_schema/schema.h"
#include "chat/json_schema/value.h"

namespace reprise::json_schema {

/// The keywords whose effects can simply be merged.
struct Limits {
    Types types = Types::all();
    Types implied;  ///< The types that its keywords are about, for a schema that names none.
    NumberRange number;
    Count length;
    Count items;
    Count members;
    std::set<std::string_view> patterns;
    std::set<std::string_view> formats;  ///< As patterns.
    /// If true, a limit that cannot be enforced exactly is narrowed rather than relaxed.
    bool is_strict = false;

    void narrow(const Limits& other) {
        is_strict |= other.is_strict;
        types &= other.types;
        implied |= other.implied;
        number.narrow(other.number);
        length.narrow(other.length);
        items.narrow(other.items);
        members.narrow(other.members);
        patterns.insert(other.patterns.begin(), other.patterns.end());
        formats.insert(other.formats.begin(), other.formats.end());
    }
};

struct Node;
using Nodes = std::vector<const Node*>;

/// A value must satisfy one of the branches. `$ref` and `allOf` make unions of one branch.
struct Union {
    std::string_view keyword;
    Nodes branches;
};

/// A keyword that no grammar enforces, or whose value is malformed.
struct Unenforced {
    std::string_view keyword;
    Types about;  ///< Values of other types cannot violate it.
};

/// One schema within a SchemaDocument, which owns everything that it refers to. A null pointer means that the
/// keyword is absent.
struct Node {
    std::string where;  ///< For messages: `#/properties/name`.

    std::vector<Union> unions;
    size_t unions_before_properties = 0;  ///< This gives the order of properties.
    const Node* or_else = nullptr;        ///< The extra branch that `nullable` allows.

    bool constrains = false;  ///< Whether any of the members below is set.
    Limits limits;
    std::vector<Unenforced> unenforced;
    Nodes exclusive;  ///< The branches of `oneOf`, of which a value must satisfy no more than one.

    std::optional<std::vector<const Value*>> constants;
    std::set<std::string> fingerprints;  ///< The constants' Value::fingerprint().

    Nodes first_items;
    const Node* other_items = nullptr;
    bool states_min_items = false;
    bool unique_items = false;

    bool lists_properties = false;
    std::vector<std::string_view> names;  ///< The names in `properties`, in order.
    std::map<std::string_view, const Node*> properties;
    std::vector<std::pair<std::string_view, const Node*>> pattern_properties;
    const Node* other_properties = nullptr;
    const Node* property_names = nullptr;
    std::vector<std::string_view> required;
};

}  // namespace reprise::json_schema
