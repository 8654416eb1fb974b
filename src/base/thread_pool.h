#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace reprise {

/// A parallel for-loop over short tasks, cheap enough to be called every few microseconds.
///
/// Each thread starts on its own range of consecutive tasks, which suits prefetching, and then steals from
/// the ends of the other ranges. run() waits for the tasks and not for the threads, so a descheduled thread
/// delays nothing. Idle threads spin briefly, then sleep.
class ThreadPool {
public:
    /// The caller of run() is one of the `threads`.
    explicit ThreadPool(size_t threads);
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;
    ~ThreadPool();

    /// The process's pool of this size. All models compute on it, so that they take turns on the cores.
    static std::shared_ptr<ThreadPool> shared(size_t threads);

    [[nodiscard]] size_t size() const { return queues_.size(); }

    /// Calls `body(task, thread)` for each task below `count`, and returns when all have ended.
    /// `body` must not throw or call run(). Several callers take turns of about 10 ms, or of one call.
    template <class Body>
    void run(size_t count, const Body& body) {
        if (count == 1 || size() == 1) {
            for (size_t task = 0; task < count; ++task) body(task, size_t{0});
            return;
        }
        dispatch(count, &body, [](const void* erased, size_t task, size_t thread) {
            (*static_cast<const Body*>(erased))(task, thread);
        });
    }

private:
    using Call = void (*)(const void* body, size_t task, size_t thread);

    struct TaskRange {
        uint32_t begin;
        uint32_t end;
    };
    struct alignas(128) Queue {
        std::atomic<TaskRange> tasks;
    };

    std::unique_lock<std::timed_mutex> await_turn();
    void dispatch(size_t count, const void* body, Call call);
    void run_tasks(size_t thread);
    void worker_loop(size_t thread);

    std::timed_mutex turn_;
    std::mutex overdue_;  ///< Held by a caller that has waited long enough, to keep the others from the turn.
    int forks_before_;
    std::vector<Queue> queues_;
    // Read only by a thread that has claimed a task, so they cannot change while it reads them.
    const void* body_ = nullptr;
    Call call_ = nullptr;
    std::atomic<uint32_t> generation_ = 0;
    std::atomic<bool> stopping_ = false;
    alignas(128) std::atomic<size_t> unfinished_ = 0;
    std::vector<std::jthread> threads_;
};

}  // namespace reprise
