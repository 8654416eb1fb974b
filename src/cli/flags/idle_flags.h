#pragma once

#include "app/runtime.h"
#include "cli/flags/options.h"

namespace reprise::cli {

/// Warns of each flag that was given but changes nothing, on this model or beside the other
/// flags. The engine warns of its own.
void report_idle_flags(const Options& options, const model::Model& model, const app::Runtime& runtime);

}  // namespace reprise::cli
