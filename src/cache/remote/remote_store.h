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

/// Opens a redis://, rediss:// or s3:// URL, without contacting it. Throws an `invalid` Error that reads on
/// from a flag's name, and does not show the URL.
std::unique_ptr<Bucket> open_bucket(const std::string& url);

/// A process's way to its remote. After an outage, work that can do without the remote does so at once, until
/// a probe in the background finds it back. Any thread may call.
class RemoteStore {
public:
    explicit RemoteStore(std::unique_ptr<Bucket> bucket) : bucket_(std::move(bucket)) {}

    [[nodiscard]] std::string address() const { return bucket_->address(); }
    [[nodiscard]] bool is_up() const { return is_up_; }

    /// Warns if the remote cannot be reached or is badly set up. It takes under a second, and only once.
    void greet();

    /// Calls `work` even in an outage. If that fails, it throws an `unavailable` Error.
    void use(const std::function<void(Bucket&)>& work);

    /// Calls `work` unless there is an outage. False if it did not, or if that failed.
    bool attempt(const std::function<void(Bucket&)>& work) noexcept;

private:
    void note(const RemoteError& failure);
    void probe(const std::stop_token& stop);

    std::unique_ptr<Bucket> bucket_;
    std::once_flag greeted_;
    std::atomic<bool> is_up_ = true;

    std::mutex mutex_;
    std::condition_variable_any went_down_;
    std::string last_refusal_;
    std::jthread prober_;  ///< Started by the first outage.
};

}  // namespace reprise::remote
