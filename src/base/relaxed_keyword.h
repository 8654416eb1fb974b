#pragma once

#include <compare>
#include <string>

namespace reprise {

/// A keyword of a JSON Schema that a grammar does not enforce, so that an answer may break it.
struct RelaxedKeyword {
    std::string keyword;  ///< Or "*" for all of them.
    std::string at;       ///< As in `#/properties/tags`.
    std::string tool;     ///< The name of the tool whose schema it is. Empty for that of the answer.

    auto operator<=>(const RelaxedKeyword&) const = default;
};

}  // namespace reprise
