#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <chrono>

namespace reprise {
namespace {

TEST(ThreadPool, RunsEveryTaskOnceInLoopsThatFollowClosely) {
    ThreadPool pool(5);
    for (size_t loop = 0; loop < 2000; ++loop) {
        std::vector<int> calls(loop % 23);
        pool.run(calls.size(),
                 [&](size_t task, size_t thread) { calls[task] += thread < pool.size() ? 1 : 100; });
        ASSERT_EQ(calls, std::vector(calls.size(), 1));
    }
}

TEST(ThreadPool, IsSharedByCallersOfWhichNoneStarves) {
    const std::shared_ptr<ThreadPool> pool = ThreadPool::shared(3);
    EXPECT_EQ(ThreadPool::shared(3), pool);
    EXPECT_NE(ThreadPool::shared(2), pool);
    const auto count_tasks = [&] {
        std::vector<int> calls(16);
        pool->run(calls.size(), [&](size_t task, size_t /*thread*/) { ++calls[task]; });
        EXPECT_EQ(calls, std::vector(calls.size(), 1));
    };
    const std::jthread endless([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) count_tasks();
    });
    for (int loop = 0; loop < 50; ++loop) count_tasks();
}

TEST(ThreadPool, WakesSleepingThreads) {
    ThreadPool pool(2);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    std::atomic<int> inside = 0;
    std::atomic<int> met = 0;
    pool.run(2, [&](size_t /*task*/, size_t /*thread*/) {
        ++inside;
        for (int i = 0; i < 10000 && inside < 2; ++i)
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        met += inside / 2;
    });
    EXPECT_EQ(met, 2);
}

}  // namespace
}  // namespace reprise
