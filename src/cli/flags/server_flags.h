#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

/// Where the server listens, who may use it, and what it offers.
std::span<const Flag> server_flags();

}  // namespace reprise::cli
