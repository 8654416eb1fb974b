#pragma once

#include "cli/options.h"

/// Each command returns the process's exit status, or throws Error.
namespace reprise::cli {

int ask(const Options& options);
int serve(const Options& options);

}  // namespace reprise::cli
