#include "cli/signals.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>
#include <tuple>

namespace reprise::cli {
namespace {

using namespace std::chrono_literals;

class ReadingInput : public testing::Test {
protected:
    void SetUp() override {
        ASSERT_EQ(pipe(ends_.data()), 0);
        catch_stop_signals();
    }

    void TearDown() override {
        forget_interrupt();
        for (const int number : {SIGINT, SIGTERM, SIGHUP}) std::ignore = std::signal(number, SIG_DFL);
        for (const int end : ends_) close(end);
    }

    /// The error of a read whose input comes after `delay`, or zero.
    int read_with_input_after(std::chrono::milliseconds delay) {
        const std::jthread typist([&](const std::stop_token& done) {
            for (auto left = delay; left > 0ms && !done.stop_requested(); left -= 1ms)
                std::this_thread::sleep_for(1ms);
            if (!done.stop_requested()) std::ignore = write(ends_[1], "x", 1);
        });
        const InterruptibleReads interruptible;
        char key = 0;
        return read(ends_[0], &key, 1) == 1 ? 0 : errno;
    }

private:
    std::array<int, 2> ends_{};
};

TEST_F(ReadingInput, EndsForASignalThatCameJustBefore) {
    ASSERT_EQ(std::raise(SIGINT), 0);
    EXPECT_EQ(read_with_input_after(20s), EINTR);
}

TEST_F(ReadingInput, EndsForASignalThatAnotherThreadTook) {
    const std::jthread other([] {
        std::this_thread::sleep_for(50ms);
        std::ignore = std::raise(SIGINT);
    });
    EXPECT_EQ(read_with_input_after(20s), EINTR);
}

TEST_F(ReadingInput, GoesOnOnceAnInterruptIsForgotten) {
    ASSERT_EQ(std::raise(SIGINT), 0);
    forget_interrupt();
    EXPECT_EQ(read_with_input_after(50ms), 0);
}

}  // namespace
}  // namespace reprise::cli
