#pragma once

#include "hub/hub.h"
#include "hub/convert/plan.h"
#include "hub/download/shared_file.h"

namespace reprise::hub {

/// Appends the GGUF file that `plan` describes to the empty file `out`. Converts on every core, with a few
/// MiB in memory for each; the bytes do not depend on their number. Throws on a weight that is not finite.
void write_gguf(const Plan& plan, SharedFile& out, const Options& options);

}  // namespace reprise::hub
