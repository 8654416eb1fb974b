#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

/// The flags that choose a projector, and say how requests may give images.
std::span<const Flag> image_flags();

/// Warns of each of them that was given and has no effect. `projector` may be null.
void report_idle_image_flags(const Options& options, const model::Projector* projector);

}  // namespace reprise::cli
