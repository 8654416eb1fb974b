#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

/// The flags that say how to generate. For `serve` they are the defaults of requests.
std::span<const Flag> sampling_flags();

}  // namespace reprise::cli
