#pragma once

#include <cstddef>

#include "base/token.h"
#include "scheduler/speculative/options.h"

namespace reprise::scheduler {

/// `count` tokens that may follow `text`: those after the longest earlier match of its end, and of equal
/// matches the latest. A match near the end is taken to repeat. Empty if `lookup` finds none.
Tokens look_up(TokenSpan text, const NgramOptions& lookup, size_t count);

}  // namespace reprise::scheduler
