#pragma once

#include "base/os/env.h"

namespace reprise {

/// The system's implementation of Env::run. Call that instead.
ProcessResult run_child_process(const ProcessSpec& spec);

}  // namespace reprise
