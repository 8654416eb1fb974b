#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/scope.h"
#include "engine/adapters.h"
#include "scheduler/request.h"

namespace reprise::scheduler {

/// The loaded LoRA adapters, and the scales that requests get unless they give their own. An adapter's id
/// is its place in the list. Any thread may call.
class AdapterScales {
public:
    /// If not `are_applied`, all start at zero.
    AdapterScales(std::span<const engine::Adapter> adapters, bool are_applied);

    /// With their present scales.
    [[nodiscard]] std::vector<engine::Adapter> list() const;

    /// Adapters that `scales` leaves out go to zero. Throws an `invalid` Error for an unknown id.
    void set(const Scales& scales);

    /// What a request with these scales is computed with. Throws an `invalid` Error for an unknown id.
    [[nodiscard]] AdapterSet resolve(const Scales& scales) const;

    /// Scales that resolve to `set` whatever the present ones are; none if it has an adapter that is not
    /// loaded.
    [[nodiscard]] std::optional<Scales> scales_of(const AdapterSet& set) const;

private:
    void check_ids(const Scales& scales) const;

    mutable std::mutex mutex_;  ///< Over the scales. Nothing else changes.
    std::vector<engine::Adapter> adapters_;
};

}  // namespace reprise::scheduler
