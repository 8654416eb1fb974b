#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "cache/disk/index.h"

namespace reprise::disk {

/// A page or a checkpoint that is read once, by the first of the restores that want it to get there.
struct SharedRead {
    struct Failure {
        IndexRow row;
        ReadStatus status;
    };

    std::once_flag once;  ///< The members below are written only under it, except for the page's address.
    kv::Page page;
    kv::CheckpointRef checkpoint;
    std::vector<Failure> failures;
    std::atomic<bool> has_failed = false;
};

/// Finds the reads that are under way, or whose state is still in memory, so that requests which restore the
/// same prefix share one copy. It keeps nothing alive. Any thread may call.
class SharedReads {
public:
    /// The read of the state that `key` identifies. A new one gets a page from `pool`, unless that is null.
    std::shared_ptr<SharedRead> join(const Key& key, kv::PagePool* pool) {
        const std::scoped_lock lock(mutex_);
        if (reads_.size() >= sweep_at_) {
            std::erase_if(reads_, [](const auto& entry) { return entry.second.expired(); });
            sweep_at_ = std::max(2 * reads_.size(), kMinSweep);
        }
        std::weak_ptr<SharedRead>& known = reads_[key];
        std::shared_ptr<SharedRead> read = known.lock();
        if (read && !read->has_failed) return read;
        read = std::make_shared<SharedRead>();
        if (pool != nullptr) read->page = pool->allocate();
        known = read;
        return read;
    }

private:
    static constexpr size_t kMinSweep = 1024;

    std::mutex mutex_;
    std::map<Key, std::weak_ptr<SharedRead>> reads_;
    size_t sweep_at_ = kMinSweep;
};

}  // namespace reprise::disk
