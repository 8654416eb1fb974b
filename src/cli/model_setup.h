#pragma once

#include "app/loaded_model.h"
#include "cli/flags/options.h"

// From a command's flags to a model in this process.
namespace reprise::cli {

/// What to load. Downloads show a progress bar.
app::ModelOptions model_options(const Options& options);

/// Warns of each flag that was given but has no effect on this model.
void warn_of_unused_flags(const Options& options, const app::LoadedModel& loaded);

}  // namespace reprise::cli
