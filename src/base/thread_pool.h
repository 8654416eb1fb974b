#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <thread>
#include <vector>

namespace reprise {

/// Runs loops of short tasks on several threads, a microsecond apart if need be.
///
/// Each thread starts on a stretch of consecutive tasks, which suits prefetching, and then takes from the
/// ends of the others'. A loop waits for its tasks and not for its threads, so one that the system has put
/// aside holds nobody up. Idle threads spin briefly, then sleep.
class ThreadPool {
public:
    /// The caller of run() is one of the `threads`.
    explicit ThreadPool(size_t threads);
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;
    ~ThreadPool();

    [[nodiscard]] size_t size() const { return stretches_.size(); }

    /// Calls `body(task, thread)` for each task below `count`, and returns when all have ended.
    /// `body` must not throw. One caller at a time.
    template <class Body>
    void run(size_t count, const Body& body) {
        if (count == 1 || size() == 1) {
            for (size_t task = 0; task < count; ++task) body(task, size_t{0});
            return;
        }
        share(count, &body, [](const void* erased, size_t task, size_t thread) {
            (*static_cast<const Body*>(erased))(task, thread);
        });
    }

private:
    using Call = void (*)(const void* body, size_t task, size_t thread);

    struct Tasks {
        uint32_t begin;
        uint32_t end;
    };
    struct alignas(128) Stretch {
        std::atomic<Tasks> tasks;
    };

    void share(size_t count, const void* body, Call call);
    void work(size_t thread);
    void serve(size_t thread);

    std::vector<Stretch> stretches_;
    // Read only by a thread that holds a task, so they cannot change under it.
    const void* body_ = nullptr;
    Call call_ = nullptr;
    std::atomic<uint32_t> loop_ = 0;
    std::atomic<bool> stopping_ = false;
    alignas(128) std::atomic<size_t> unfinished_ = 0;
    std::vector<std::jthread> threads_;
};

}  // namespace reprise
