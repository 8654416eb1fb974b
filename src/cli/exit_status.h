#pragma once

#include "core/error.h"

namespace reprise::cli {

int exit_status(Fault fault);

/// What a shell reports of a command that the stop signal has ended.
int status_after_signal();

}  // namespace reprise::cli
