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

/// The loaded LoRA adapters, and the scales that each tenant's requests get unless they give their own. An
/// adapter's id is its place in the list. Any thread may call.
class AdapterScales {
public:
    /// If not `are_applied`, all start at zero.
    AdapterScales(std::span<const model::Adapter> adapters, bool are_applied);

    /// With the tenant's present scales.
    [[nodiscard]] std::vector<model::Adapter> list(const std::string& tenant) const;

    /// Adapters that `scales` leaves out go to zero. Throws an `invalid` Error for an unknown id.
    void set(const std::string& tenant, const LoraScales& scales);

    /// What set() was last given, by tenant.
    [[nodiscard]] std::map<std::string, LoraScales> chosen() const;

    /// What a request with these scales is computed with. Throws an `invalid` Error for an unknown id.
    [[nodiscard]] AdapterSet resolve(const std::string& tenant, const LoraScales& scales) const;

    /// Scales that resolve to `set` whatever the present ones are; none if it has an adapter that is not
    /// loaded.
    [[nodiscard]] std::optional<LoraScales> scales_of(const AdapterSet& set) const;

private:
    void check_ids(const LoraScales& scales) const;

    std::vector<model::Adapter> adapters_;  ///< With the scales that every tenant starts from.
    mutable std::mutex mutex_;
    std::map<std::string, LoraScales> tenant_scales_;
};

}  // namespace reprise::scheduler
