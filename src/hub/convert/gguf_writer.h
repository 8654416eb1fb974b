#pragma once

#include "hub/convert/plan.h"
#include "hub/download/shared_file.h"
#include "hub/hub.h"

namespace reprise::hub {

/// Appends the GGUF file that `plan` describes to the empty file `out`. Converts on every core, with a few
/// MiB in memory for each; the bytes do not depend on their number. Throws on a weight that is not finite.
void write_gguf(const GgufPlan& plan, SharedFile& out, const HubOptions& options);

}  // namespace reprise::hub
