#pragma once

#include <compare>
#include <string>
#include <vector>

#include "base/key.h"

namespace reprise {

/// A LoRA adapter, known by the content of its file, and how strongly it is applied.
struct ScaledAdapter {
    Key digest{};
    float scale = 0;

    auto operator<=>(const ScaledAdapter&) const = default;
};

/// Sorted, with no adapter twice and none at scale zero, so that sets with one effect are equal.
using AdapterSet = std::vector<ScaledAdapter>;

/// Whose state it is, and under which adapters it was computed. No tier finds state of another scope.
struct CacheScope {
    std::string tenant;
    AdapterSet adapters;
    std::string salt;  ///< Divides a tenant's state further.

    auto operator<=>(const CacheScope&) const = default;
};

}  // namespace reprise
