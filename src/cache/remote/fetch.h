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

/// A moving average of the time that some work takes. Measurements expire, so that a remote that was once too
/// slow to use is tried again. Any thread may call.
class BandwidthEstimator {
public:
    /// Records that `amount` of work began at `start`, and has just ended.
    void record(double amount, Clock::time_point start) {
        const std::scoped_lock lock(mutex_);
        const double weight = is_fresh() ? 0.5 : 0;
        recorded_at_ = Clock::now();
        amount_ = weight * amount_ + amount;
        seconds_ = weight * seconds_ + std::chrono::duration<double>(recorded_at_ - start).count();
    }

    /// Zero if there is no recent measurement.
    [[nodiscard]] double seconds_for(double amount) const {
        const std::scoped_lock lock(mutex_);
        return is_fresh() ? seconds_ * amount / std::max(amount_, 1.0) : 0;
    }

private:
    [[nodiscard]] bool is_fresh() const {
        return seconds_ > 0 && Clock::now() - recorded_at_ < std::chrono::seconds(30);
    }

    mutable std::mutex mutex_;
    Clock::time_point recorded_at_;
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

/// Looks `query` up under the key `root`, and downloads the longest match into `memory`, unless `bandwidths`
/// predict that prefill is faster. A failure, or a download that takes longer than prefill would, only
/// shortens the result.
Fetched fetch_prefix(RemoteStore& store, Bandwidths& bandwidths, const Key& root,
                     const disk::PrefixQuery& query, kv::KvPool& memory, const std::stop_token& stop);

}  // namespace reprise::remote
