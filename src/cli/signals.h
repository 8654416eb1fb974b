#pragma once

#include <thread>

namespace reprise::cli {

/// Makes a closed pipe or a file-size limit fail the write, where they would end the process.
void ignore_write_signals();

/// From here on SIGINT and SIGTERM only ask the process to stop, so that it can save its state first.
void catch_stop_signals();

/// For a command that a SIGINT only makes drop what it is doing. A SIGTERM is never forgotten.
void forget_interrupt();

/// The number of the signal that asked, or zero if none has.
int stop_signal();

void wait_for_stop_signal();

/// While it lives, a stop signal fails this thread's blocking reads with EINTR. The signal alone would not:
/// it may come just before a read begins, or go to another thread. Only one may live at a time.
class InterruptibleReads {
public:
    InterruptibleReads();

private:
    std::jthread interrupter_;
};

}  // namespace reprise::cli
