#include "scheduler/adapter_rotation.h"

#include <algorithm>
#include <cassert>

namespace reprise::scheduler {

const AdapterSet& AdapterRotation::next(std::span<const AdapterSet> ready,
                                        std::chrono::steady_clock::time_point now) {
    assert(!ready.empty());
    if (queue_.empty() || !std::ranges::contains(ready, queue_.front())) start_ = now;
    std::erase_if(queue_, [&](const AdapterSet& set) { return !std::ranges::contains(ready, set); });
    for (const AdapterSet& set : ready) {
        if (!std::ranges::contains(queue_, set)) queue_.push_back(set);
    }
    if (now - start_ >= kTimeSlice) {
        std::ranges::rotate(queue_, queue_.begin() + 1);
        start_ = now;
    }
    return queue_.front();
}

}  // namespace reprise::scheduler
