#include "cache/remote/remote_store.h"

#include <fmt/format.h>

#include <utility>

#include "base/log.h"
#include "cache/remote/backends.h"

namespace reprise::remote {
namespace {

constexpr std::chrono::milliseconds kProbeInterval{500};

}  // namespace

std::unique_ptr<Bucket> open_bucket(const std::string& url) {
    if (url.starts_with("redis://") || url.starts_with("rediss://")) return open_redis(url);
    if (url.starts_with("s3://")) return open_s3(url);
    throw Error(ErrorKind::invalid, "must start with redis://, rediss:// or s3://");
}

void RemoteStore::check_once() {
    std::call_once(checked_, [&] {
        attempt([](Bucket& bucket) {
            const std::string warning = bucket.check_config({.idle = kReadTimeout});
            if (!warning.empty()) log::warning("the remote cache is badly set up, as {}", warning);
        });
    });
}

void RemoteStore::use(const std::function<void(Bucket&)>& work) {
    try {
        work(*bucket_);
    } catch (const RemoteError& failure) {
        record_failure(failure);
        throw Error(ErrorKind::unavailable,
                    fmt::format("the remote cache cannot be used ({}): try again later", failure.what()));
    }
    if (!is_up_.exchange(true)) log::info("the remote cache is back");
}

bool RemoteStore::attempt(const std::function<void(Bucket&)>& work) noexcept {
    if (!is_up_) return false;
    try {
        try {
            work(*bucket_);
            return true;
        } catch (const RemoteError& failure) {
            record_failure(failure);
        }
    } catch (const std::exception& failure) {
        log::debug("remote cache: {}", failure.what());
    }
    return false;
}

void RemoteStore::record_failure(const RemoteError& failure) {
    const std::scoped_lock lock(mutex_);
    if (failure.cause() == RemoteError::Cause::outage && is_up_.exchange(false)) {
        log::warning("the remote cache is out of use until it answers again ({})", failure.what());
        if (!prober_.joinable()) prober_ = std::jthread([this](const std::stop_token& stop) { probe(stop); });
        went_down_.notify_all();
    } else if (failure.cause() == RemoteError::Cause::rejected && last_rejection_ != failure.what()) {
        last_rejection_ = failure.what();
        log::warning("the remote cache refuses work ({})", last_rejection_);
    }
}

void RemoteStore::probe(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (went_down_.wait(lock, stop, [&] { return !is_up_; }) && !stop.stop_requested()) {
        went_down_.wait_for(lock, stop, kProbeInterval, [] { return false; });
        lock.unlock();
        try {
            use([&](Bucket& bucket) { bucket.check_config({.idle = kReadTimeout, .stop = stop}); });
        } catch (const std::exception& failure) {
            log::debug("{}", failure.what());
        }
        lock.lock();
    }
}

}  // namespace reprise::remote
