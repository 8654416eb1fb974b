#pragma once

#include "hub/convert/plan.h"
#include "hub/download/shared_file.h"
#include "hub/hub.h"

namespace reprise::hub {

/// Writes the GGUF file that `plan` describes to the empty file `out`. Converts on every core, with a few MiB
/// of memory for each; the output does not depend on the number of cores. Throws on a weight that is not
/// finite.
void write_gguf(const GgufPlan& plan, SharedFile& out, const HubOptions& options);

}  // namespace reprise::hub
