#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "scheduler/request.h"

namespace reprise::scheduler {

/// Carries a request's events from the scheduler to its caller, and a cancellation the other way.
class EventChannel {
public:
    void send(Event event);
    std::optional<Event> receive(std::chrono::milliseconds timeout);
    std::optional<Event> peek(std::chrono::milliseconds timeout);

    void cancel() { cancelled_ = true; }
    [[nodiscard]] bool cancelled() const { return cancelled_; }

private:
    std::mutex mutex_;
    std::condition_variable arrived_;
    std::deque<Event> events_;
    std::atomic<bool> cancelled_ = false;
};

/// The caller's end of a request. Dropping it cancels the request; the work done stays cached.
class RequestHandle {
public:
    explicit RequestHandle(std::shared_ptr<EventChannel> channel) : channel_(std::move(channel)) {}
    RequestHandle(RequestHandle&&) = default;
    RequestHandle(const RequestHandle&) = delete;
    RequestHandle& operator=(RequestHandle&&) = delete;
    RequestHandle& operator=(const RequestHandle&) = delete;
    ~RequestHandle() {
        if (channel_) channel_->cancel();
    }

    /// The next event, or nothing if none came in time.
    std::optional<Event> next(std::chrono::milliseconds timeout) { return channel_->receive(timeout); }

    /// Like next(), but leaves the event in the queue.
    std::optional<Event> peek(std::chrono::milliseconds timeout) { return channel_->peek(timeout); }

private:
    std::shared_ptr<EventChannel> channel_;
};

}  // namespace reprise::scheduler
