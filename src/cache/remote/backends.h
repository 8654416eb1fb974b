#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "cache/remote/bucket.h"

namespace reprise::remote {

/// A bucket in the Valkey or Redis server at `redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE][?OPTIONS]`.
/// Throws an `invalid` Error, which does not show the URL, if the URL is malformed.
///
/// An object is a string, and a folder is a sorted set of its entries. Only cached objects have a time to
/// live, so a `volatile-` eviction policy never evicts permanent ones. If the server is full and evicts
/// nothing, the bucket evicts records itself.
std::unique_ptr<Bucket> open_redis(const std::string& url);

/// The objects under `s3://BUCKET[/PREFIX]`, at the endpoint and with the keys that the AWS_ variables or the
/// AwsProfile give. Throws an `invalid` Error if the URL or those settings are wrong.
std::unique_ptr<Bucket> open_s3(const std::string& url);

/// Idle connections, kept for reuse. Any thread may call.
template <class Connection>
class ConnectionPool {
public:
    /// Null if there is none.
    std::unique_ptr<Connection> acquire() {
        const std::scoped_lock lock(mutex_);
        if (idle_.empty()) return nullptr;
        std::unique_ptr<Connection> taken = std::move(idle_.back());
        idle_.pop_back();
        return taken;
    }

    void release(std::unique_ptr<Connection> connection) {
        constexpr size_t kMaxIdle = 8;
        const std::scoped_lock lock(mutex_);
        if (idle_.size() < kMaxIdle) idle_.push_back(std::move(connection));
    }

private:
    std::mutex mutex_;
    std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace reprise::remote
