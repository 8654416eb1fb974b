#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

/// The flags of LoRA adapters and control vectors.
std::span<const Flag> adapter_flags();

}  // namespace reprise::cli
