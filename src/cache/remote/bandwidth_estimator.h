#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "cache/remote/bucket.h"

namespace reprise::remote {

/// What some work has lately cost. Old figures are forgotten, so that a remote that was once too slow to be
/// used is tried again. Any thread may call.
class BandwidthEstimator {
public:
    /// Notes that `amount` of work began at `start`, and has just ended.
    void note(double amount, Clock::time_point start) {
        const std::scoped_lock lock(mutex_);
        const double weight = is_fresh() ? 0.5 : 0;
        noted_ = Clock::now();
        amount_ = weight * amount_ + amount;
        seconds_ = weight * seconds_ + std::chrono::duration<double>(noted_ - start).count();
    }

    /// Zero if that is not known.
    [[nodiscard]] double seconds_for(double amount) const {
        const std::scoped_lock lock(mutex_);
        return is_fresh() ? seconds_ * amount / std::max(amount_, 1.0) : 0;
    }

private:
    [[nodiscard]] bool is_fresh() const {
        return seconds_ > 0 && Clock::now() - noted_ < std::chrono::seconds(30);
    }

    mutable std::mutex mutex_;
    Clock::time_point noted_;
    double amount_ = 0;
    double seconds_ = 0;
};

struct Bandwidths {
    BandwidthEstimator lookups;
    BandwidthEstimator bytes;
};

}  // namespace reprise::remote
