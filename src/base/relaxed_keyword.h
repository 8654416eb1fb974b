#pragma once

#include <compare>
#include <string>

namespace reprise {

/// A JSON Schema keyword that the grammar does not enforce, so the output may violate it.
struct RelaxedKeyword {
    std::string keyword;  ///< Or "*" for all of them.
    std::string at;       ///< As in `#/properties/tags`.
    std::string tool;     ///< The tool whose schema has it. Empty for the response format.

    auto operator<=>(const RelaxedKeyword&) const = default;
};

}  // namespace reprise
