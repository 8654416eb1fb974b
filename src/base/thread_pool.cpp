#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <map>

namespace reprise {
namespace {

/// Longer than the gap between two decode steps, so that threads stay awake during generation.
constexpr std::chrono::milliseconds kSpinTime{2};

constexpr std::chrono::milliseconds kTurnTime{10};

/// How many forks lie between this process and the one that was started. A copy of a process has none of its
/// pools' threads, and their locks may be held for ever.
int fork_depth() {
    static int depth = 0;
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++depth; });
    return depth;
}

/// Spins until `done()`, or for about `limit`. Returns whether it was done.
template <class Done>
bool spin(const Done& done, std::chrono::steady_clock::duration limit) {
    for (const auto start = std::chrono::steady_clock::now();
         std::chrono::steady_clock::now() - start < limit;) {
        for (int i = 0; i < 512; ++i) {
            if (done()) return true;
#ifdef __x86_64__
            __builtin_ia32_pause();
#elifdef __aarch64__
            asm volatile("yield");
#endif
        }
        std::this_thread::yield();  // The thread that we wait for may need this core.
    }
    return false;
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) : forks_before_(fork_depth()), queues_(std::max<size_t>(threads, 1)) {
    for (size_t thread = 1; thread < size(); ++thread)
        threads_.emplace_back([this, thread] { worker_loop(thread); });
}

ThreadPool::~ThreadPool() {
    stopping_ = true;
    ++generation_;
    generation_.notify_all();
}

std::shared_ptr<ThreadPool> ThreadPool::shared(size_t threads) {
    if (fork_depth() > 0) return std::make_shared<ThreadPool>(threads);
    static std::mutex mutex;
    static std::map<size_t, std::weak_ptr<ThreadPool>> pools;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<ThreadPool> pool = pools[threads].lock();
    if (!pool) pools[threads] = pool = std::make_shared<ThreadPool>(threads);
    return pool;
}

/// A caller that runs one loop after another usually gets the turn again before a waiter has woken. That
/// saves a switch for each loop, but must not go on for long.
std::unique_lock<std::timed_mutex> ThreadPool::await_turn() {
    std::unique_lock overdue(overdue_);
    overdue.unlock();
    std::unique_lock turn(turn_, kTurnTime);
    if (turn.owns_lock()) return turn;
    overdue.lock();
    turn.lock();
    return turn;
}

void ThreadPool::dispatch(size_t count, const void* body, Call call) {
    if (fork_depth() != forks_before_) {
        for (size_t task = 0; task < count; ++task) call(body, task, 0);
        return;
    }
    const std::unique_lock turn = await_turn();
    body_ = body;
    call_ = call;
    unfinished_.store(count, std::memory_order_relaxed);
    for (size_t thread = 0; thread < size(); ++thread) {
        queues_[thread].tasks.store({.begin = static_cast<uint32_t>(count * thread / size()),
                                     .end = static_cast<uint32_t>(count * (thread + 1) / size())},
                                    std::memory_order_release);
    }
    ++generation_;
    generation_.notify_all();
    run_tasks(0);
    spin([&] { return unfinished_.load(std::memory_order_acquire) == 0; },
         std::chrono::steady_clock::duration::max());
}

void ThreadPool::run_tasks(size_t thread) {
    size_t done = 0;
    for (size_t step = 0; step < size(); ++step) {
        std::atomic<TaskRange>& queue = queues_[(thread + step) % size()].tasks;
        for (TaskRange left = queue.load(std::memory_order_relaxed); left.begin < left.end;) {
            TaskRange rest = left;
            const uint32_t task = step == 0 ? rest.begin++ : --rest.end;
            if (!queue.compare_exchange_weak(left, rest, std::memory_order_acquire)) continue;
            call_(body_, task, thread);
            ++done;
            left = rest;
        }
    }
    if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
}

void ThreadPool::worker_loop(size_t thread) {
    for (uint32_t seen = 0;;) {
        if (!spin([&] { return generation_.load(std::memory_order_relaxed) != seen; }, kSpinTime))
            generation_.wait(seen);
        seen = generation_;
        if (stopping_) return;
        run_tasks(thread);
    }
}

}  // namespace reprise
