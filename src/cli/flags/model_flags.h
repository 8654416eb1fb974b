#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

/// How the weights are read, and what is overridden in their file.
std::span<const Flag> loading_flags();

std::span<const Flag> rope_flags();

/// How the work is spread over GPUs and the CPU.
std::span<const Flag> gpu_flags();

}  // namespace reprise::cli
