#include "scheduler/task_queue.h"

#include <utility>

namespace reprise::scheduler {

bool TaskQueue::post(Task task) {
    const std::scoped_lock lock(mutex_);
    if (is_closed_) return false;
    tasks_.push_back(std::move(task));
    changed_.notify_one();
    return true;
}

void TaskQueue::close() {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
    changed_.notify_one();
}

void TaskQueue::wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !tasks_.empty() || is_closed_; });
}

bool TaskQueue::wait_until(std::chrono::steady_clock::time_point deadline) {
    std::unique_lock lock(mutex_);
    return changed_.wait_until(lock, deadline, [&] { return !tasks_.empty() || is_closed_; });
}

bool TaskQueue::run_pending() {
    std::unique_lock lock(mutex_);
    std::deque<Task> tasks = std::exchange(tasks_, {});
    const bool is_open = !is_closed_;
    lock.unlock();
    for (Task& task : tasks) task();
    return is_open;
}

}  // namespace reprise::scheduler
