#pragma once

#include <chrono>
#include <deque>
#include <span>

#include "base/cache_scope.h"

namespace reprise::scheduler {

/// A batch is computed under one set of adapters, so the sets take turns, in the order they came.
class AdapterRotation {
public:
    /// A change of sets costs about a token, so a turn lasts many. It ends with the batch that passes this.
    static constexpr std::chrono::milliseconds kTimeSlice{250};

    /// The set of the next batch, out of those that have work: at least one, in any order, with repeats.
    const AdapterSet& next(std::span<const AdapterSet> ready, std::chrono::steady_clock::time_point now);

private:
    std::deque<AdapterSet> queue_;  ///< It is the first one's turn.
    std::chrono::steady_clock::time_point start_;
};

}  // namespace reprise::scheduler
