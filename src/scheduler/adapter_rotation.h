#pragma once

#include <chrono>
#include <deque>
#include <span>

#include "base/cache_scope.h"

namespace reprise::scheduler {

/// Round-robin between sets of LoRA adapters, in order of arrival, because a batch can use only one set.
class AdapterRotation {
public:
    /// Switching adapters costs about one decode step, so each set runs for at least this long.
    static constexpr std::chrono::milliseconds kTimeSlice{250};

    /// Chooses the next batch's set. `ready` has the sets with work: at least one, in any order, with
    /// repeats.
    const AdapterSet& next(std::span<const AdapterSet> ready, std::chrono::steady_clock::time_point now);

private:
    std::deque<AdapterSet> queue_;  ///< The first has the current time slice.
    std::chrono::steady_clock::time_point start_;
};

}  // namespace reprise::scheduler
