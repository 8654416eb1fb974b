#pragma once

#include <fmt/format.h>

#include <atomic>
#include <map>
#include <mutex>

#include "cache/remote/remote_store.h"

namespace reprise::remote {

/// The objects that the MemoryBuckets of several servers share.
struct MemoryRemote {
    std::mutex mutex;
    std::map<std::string, std::vector<std::byte>> objects;
    std::atomic<bool> is_down = false;
    std::atomic<size_t> round_trips = 0;
    std::atomic<size_t> uploads = 0;
};

/// A bucket in memory, with a batch size as small as that of S3.
class MemoryBucket final : public Bucket {
public:
    explicit MemoryBucket(MemoryRemote& remote) : remote_(remote) {}

    static std::shared_ptr<RemoteStore> link(MemoryRemote& remote) {
        return std::make_shared<RemoteStore>(std::make_unique<MemoryBucket>(remote));
    }

    [[nodiscard]] std::string address() const override {
        return fmt::format("{}", static_cast<const void*>(&remote_));
    }
    [[nodiscard]] size_t max_batch_size() const override { return 16; }

    void put(std::span<const BucketObject> uploads, Retention /*retention*/,
             const Timeout& /*timeout*/) override {
        const auto lock = visit();
        for (const auto& [name, bytes] : uploads) remote_.objects[name] = bytes;
        remote_.uploads += uploads.size();
    }

    void get(std::span<const std::string> names, uint64_t /*expected_bytes*/, const Sink& sink,
             const Timeout& /*timeout*/) override {
        const auto lock = visit();
        for (size_t i = 0; i < names.size(); ++i) {
            if (remote_.objects.contains(names[i])) sink(i, remote_.objects.at(names[i]));
        }
    }

    std::vector<bool> has(std::span<const std::string> names, Retention /*retention*/,
                          const Timeout& /*timeout*/) override {
        const auto lock = visit();
        std::vector<bool> present;
        for (const std::string& name : names) present.push_back(remote_.objects.contains(name));
        return present;
    }

    std::vector<std::vector<std::string>> list(std::span<const BucketListing> listings,
                                               const Timeout& /*timeout*/) override {
        const auto lock = visit();
        std::vector<std::vector<std::string>> all;
        for (const BucketListing& listing : listings) {
            std::vector<std::string>& found = all.emplace_back();
            const std::string start = listing.folder + "/" + listing.prefix;
            for (auto at = remote_.objects.lower_bound(start);
                 at != remote_.objects.end() && at->first.starts_with(start) &&
                 found.size() < listing.max_entries;
                 ++at) {
                found.push_back(at->first.substr(listing.folder.size() + 1));
            }
        }
        return all;
    }

    void remove(std::span<const std::string> names, const Timeout& /*timeout*/) override {
        const auto lock = visit();
        for (const std::string& name : names) remote_.objects.erase(name);
    }

    std::string check_config(const Timeout& /*timeout*/) override {
        const auto lock = visit();
        return {};
    }

private:
    std::unique_lock<std::mutex> visit() {
        if (remote_.is_down) throw RemoteError(RemoteError::Cause::outage, "it is down");
        ++remote_.round_trips;
        return std::unique_lock(remote_.mutex);
    }

    MemoryRemote& remote_;
};

}  // namespace reprise::remote
