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
