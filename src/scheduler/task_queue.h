#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace reprise::scheduler {

/// Callbacks that other threads post for the scheduler thread to run, in order. Any thread may call.
class TaskQueue {
public:
    using Task = std::move_only_function<void()>;

    /// Returns false, and drops `task`, if the queue is closed.
    bool post(Task task);

    /// Refuses further tasks. Those already queued still run.
    void close();

    // These two block until there is a task or the queue is closed. The second returns false on a timeout.
    void wait();
    bool wait_until(std::chrono::steady_clock::time_point deadline);

    /// Runs the queued tasks on the calling thread. Returns false if they were the last: the queue is closed.
    bool run_pending();

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Task> tasks_;
    bool is_closed_ = false;
};

}  // namespace reprise::scheduler
