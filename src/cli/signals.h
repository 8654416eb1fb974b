#pragma once

namespace reprise::cli {

/// Makes a closed pipe or a file-size limit fail the write, where they would end the process.
void ignore_write_signals();

/// From here on SIGINT and SIGTERM only ask the process to stop, so that it can save its state first.
void catch_stop_signals();

/// From here on they also end a wait for input.
void let_stop_signals_interrupt();

/// For a command that a SIGINT only makes drop what it is doing. A SIGTERM is never forgotten.
void forget_interrupt();

/// The number of the signal that asked, or zero if none has.
int stop_signal();

void wait_for_stop_signal();

}  // namespace reprise::cli
