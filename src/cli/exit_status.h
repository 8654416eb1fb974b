#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/error.h"

namespace reprise::cli {

int exit_status(ErrorKind fault);

/// What a shell reports of a command that the stop signal has ended.
int status_after_signal();

/// Calls `work` for each name, and returns the exit status: that of the first failure. A name that is wrong
/// or unknown is reported and passed over. Any other failure is thrown.
int for_each_named(std::span<const std::string> names, const std::function<void(const std::string&)>& work);

}  // namespace reprise::cli
