#pragma once

#include <functional>
#include <thread>

namespace reprise::cli {

/// Makes a closed pipe or a file-size limit fail the write, where they would end the process.
void ignore_write_signals();

/// From here on SIGINT, SIGTERM and SIGHUP only ask the process to stop, however often they come, so that it
/// can save its state first. A SIGHUP that is ignored, as under `nohup`, stays ignored.
void catch_stop_signals();

/// Clears a pending SIGINT, for a command that it only interrupts. Other stop signals stay pending.
void forget_interrupt();

/// The number of the signal that asked, or zero if none has.
int stop_signal();

void wait_for_stop_signal();

/// The thread calls `action` if a stop signal has come, or comes before the thread is destroyed.
[[nodiscard]] std::jthread watch_for_stop_signal(std::function<void()> action);

/// While it lives, a stop signal fails this thread's blocking reads with EINTR. The signal alone would not:
/// it may come just before a read begins, or go to another thread. Only one may live at a time.
class InterruptibleReads {
public:
    InterruptibleReads();

private:
    std::jthread interrupter_;
};

}  // namespace reprise::cli
