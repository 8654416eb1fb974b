#pragma once

#include "cli/flags/options.h"
#include "app/runtime.h"

namespace reprise::cli {

/// Warns of each flag that was given but changes nothing, on this model or beside the other
/// flags. The engine warns of its own.
void report_idle_flags(const Options& options, const model::Model& model, const Runtime& runtime);

}  // namespace reprise::cli
