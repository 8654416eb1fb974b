#include "cli/signals.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <tuple>

namespace reprise::cli {
namespace {

/// Of the kinds that a signal handler may touch.
struct StopRequest {
    std::atomic<int> signal = 0;
    sem_t arrived{};
};

StopRequest& stop_request() {
    static constinit StopRequest request;
    return request;
}

void on_stop_signal(int number) {
    stop_request().signal = number;
    sem_post(&stop_request().arrived);
}

void set_handler(int flags) {
    struct sigaction action{};
    action.sa_handler = on_stop_signal;
    action.sa_flags = flags;
    for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

}  // namespace

void ignore_write_signals() {
    for (const int number : {SIGPIPE, SIGXFSZ}) std::ignore = std::signal(number, SIG_IGN);
}

void catch_stop_signals() {
    sem_init(&stop_request().arrived, 0, 0);
    set_handler(SA_RESTART);
}

void let_stop_signals_interrupt() {
    set_handler(0);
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

}  // namespace reprise::cli
