#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>

namespace reprise {
namespace {

/// Longer than the gap between two decode steps, so that threads stay awake during generation.
constexpr std::chrono::milliseconds kSpinTime{2};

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

ThreadPool::ThreadPool(size_t threads) : queues_(std::max<size_t>(threads, 1)) {
    for (size_t thread = 1; thread < size(); ++thread)
        threads_.emplace_back([this, thread] { worker_loop(thread); });
}

ThreadPool::~ThreadPool() {
    stopping_ = true;
    ++generation_;
    generation_.notify_all();
}

void ThreadPool::dispatch(size_t count, const void* body, Call call) {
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
