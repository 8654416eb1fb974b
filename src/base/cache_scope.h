#pragma once

#include <compare>
#include <string>
#include <vector>

#include "base/key.h"

namespace reprise {

/// A LoRA adapter, identified by the hash of its file, and its scale.
struct ScaledAdapter {
    Key digest{};
    float scale = 0;

    auto operator<=>(const ScaledAdapter&) const = default;
};

/// Sorted, without duplicates or zero scales, so that sets with the same effect compare equal.
using AdapterSet = std::vector<ScaledAdapter>;

/// The namespace of cached state: its tenant, and the adapters it was computed with. No tier returns state
/// from another scope.
struct CacheScope {
    std::string tenant;
    AdapterSet adapters;
    std::string salt;  ///< The request's `cache_salt`, which subdivides a tenant's cache.

    auto operator<=>(const CacheScope&) const = default;
};

}  // namespace reprise
