#include "cli/signals.h"

#include <pthread.h>
#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <tuple>
#include <utility>

namespace reprise::cli {
namespace {

constexpr int kWakeUpSignal =
    SIGURG;  // Nothing else sends this signal, and it is harmless if something does.
constexpr std::chrono::milliseconds kNudgeInterval{10};
constexpr std::chrono::milliseconds kStopPollInterval{50};

/// Only has members that a signal handler may touch.
struct StopRequest {
    std::atomic<int> signal = 0;
    sem_t arrived{};
};

StopRequest& stop_request() {
    static constinit StopRequest request;
    return request;
}

void on_stop_signal(int number) {
    // An interrupt may be forgotten, so it must not take the place of another signal.
    if (number != SIGINT || stop_request().signal == 0) stop_request().signal = number;
    sem_post(&stop_request().arrived);
}

void set_handler(int number, void (*handler)(int), int flags) {
    struct sigaction action{};
    action.sa_handler = handler;
    action.sa_flags = flags;
    sigaction(number, &action, nullptr);
}

void nudge_while_stopping(const std::stop_token& done, pthread_t reader) {
    const std::stop_callback wake(done, [] { sem_post(&stop_request().arrived); });
    while (!done.stop_requested()) {
        if (stop_signal() == 0) {
            sem_wait(&stop_request().arrived);
        } else {
            pthread_kill(reader, kWakeUpSignal);
            std::this_thread::sleep_for(kNudgeInterval);
        }
    }
}

}  // namespace

void ignore_write_signals() {
    for (const int number : {SIGPIPE, SIGXFSZ}) std::ignore = std::signal(number, SIG_IGN);
}

void catch_stop_signals() {
    sem_init(&stop_request().arrived, 0, 0);
    for (const int number : {SIGINT, SIGTERM}) set_handler(number, on_stop_signal, SA_RESTART);
    struct sigaction hangup{};
    sigaction(SIGHUP, nullptr, &hangup);
    if (hangup.sa_handler != SIG_IGN) set_handler(SIGHUP, on_stop_signal, SA_RESTART);
}

void forget_interrupt() {
    int interrupt = SIGINT;
    stop_request().signal.compare_exchange_strong(interrupt, 0);
}

int stop_signal() {
    return stop_request().signal;
}

void wait_for_stop_signal() {
    while (stop_signal() == 0) sem_wait(&stop_request().arrived);
}

// It polls, because the semaphore wakes only one thread, and that may be the one in wait_for_stop_signal().
std::jthread watch_for_stop_signal(std::function<void()> action) {
    return std::jthread([action = std::move(action)](const std::stop_token& done) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any timer;
        while (!done.stop_requested() && stop_signal() == 0)
            timer.wait_for(lock, done, kStopPollInterval, [] { return false; });
        if (!done.stop_requested()) action();
    });
}

InterruptibleReads::InterruptibleReads() {
    set_handler(kWakeUpSignal, [](int) {}, 0);
    interrupter_ = std::jthread(nudge_while_stopping, pthread_self());
}

}  // namespace reprise::cli
