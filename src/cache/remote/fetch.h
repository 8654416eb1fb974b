#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "cache/disk/search.h"
#include "cache/remote/bucket.h"
#include "cache/remote/remote_store.h"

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

struct Fetched : disk::TierResult {
    /// Objects that were damaged, or listed but gone. They should be removed, so that they are written again.
    std::vector<std::string> unreadable;
};

/// Looks `search` up under the key `root`, and fetches what it finds into `memory`, unless `speeds` show that
/// computing it is quicker. Whatever fails or takes longer than computing would only shortens the result.
Fetched fetch_prefix(RemoteStore& link, Bandwidths& speeds, const Key& root, const disk::PrefixQuery& search,
                     kv::KvPool& memory, const std::stop_token& stop);

}  // namespace reprise::remote
