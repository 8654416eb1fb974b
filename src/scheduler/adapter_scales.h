#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/cache_scope.h"
#include "model/adapters/adapters.h"
#include "scheduler/request.h"

namespace reprise::scheduler {

/// The loaded LoRA adapters, and each tenant's default scales for requests that give none. An adapter's id is
/// its index in the list. Any thread may call.
class AdapterScales {
public:
    /// Unless `are_applied`, every scale starts at zero.
    AdapterScales(std::span<const model::Adapter> adapters, bool are_applied);

    /// The adapters, with the tenant's current scales.
    [[nodiscard]] std::vector<model::Adapter> list(const std::string& tenant) const;

    /// Adapters that `scales` leaves out go to zero. Throws an `invalid` Error for an unknown id.
    void set(const std::string& tenant, const LoraScales& scales);

    /// The scales last passed to set(), by tenant.
    [[nodiscard]] std::map<std::string, LoraScales> chosen() const;

    /// The adapter set for a request with these scales. Throws an `invalid` Error for an unknown id.
    [[nodiscard]] AdapterSet resolve(const std::string& tenant, const LoraScales& scales) const;

    /// The inverse of resolve(), independent of any tenant's current scales. Empty if `set` has an adapter
    /// that is not loaded.
    [[nodiscard]] std::optional<LoraScales> scales_of(const AdapterSet& set) const;

private:
    void check_ids(const LoraScales& scales) const;

    std::vector<model::Adapter> adapters_;  ///< With the scales that every tenant starts from.
    mutable std::mutex mutex_;
    std::map<std::string, LoraScales> tenant_scales_;
};

}  // namespace reprise::scheduler
