#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "cache/remote/bucket.h"

namespace reprise::remote {

/// Opens a redis://, rediss:// or s3:// URL, without contacting it. Throws an `invalid` Error whose message
/// is meant to follow a flag's name, and does not show the URL.
std::unique_ptr<Bucket> open_bucket(const std::string& url);

/// The process's access to its bucket, with a circuit breaker: after an outage, optional work is skipped at
/// once, until a background thread finds that the remote is up again. Any thread may call.
class RemoteStore {
public:
    explicit RemoteStore(std::unique_ptr<Bucket> bucket) : bucket_(std::move(bucket)) {}

    [[nodiscard]] std::string address() const { return bucket_->address(); }
    [[nodiscard]] bool is_up() const { return is_up_; }

    /// Logs a warning if the remote is unreachable or misconfigured. Only the first call does anything, and
    /// a remote that is down or hung delays it by under a second.
    void check_once();

    /// For required work: calls `work` even during an outage. Throws an `unavailable` Error if the remote
    /// fails.
    void use(const std::function<void(Bucket&)>& work);

    /// For optional work: calls `work` unless there is an outage. Returns whether it ran and succeeded.
    bool attempt(const std::function<void(Bucket&)>& work) noexcept;

private:
    void record_failure(const RemoteError& failure);
    void probe(const std::stop_token& stop);

    std::unique_ptr<Bucket> bucket_;
    std::once_flag checked_;
    std::atomic<bool> is_up_ = true;

    std::mutex mutex_;
    std::condition_variable_any went_down_;
    std::string last_rejection_;
    std::jthread prober_;  ///< Started by the first outage.
};

}  // namespace reprise::remote
