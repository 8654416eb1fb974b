#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

/// Those that belong to one command, or a few.
std::span<const Flag> command_flags();

/// Those that say whose documents and cache a command works on, and where they are.
std::span<const Flag> connection_flags();

}  // namespace reprise::cli
