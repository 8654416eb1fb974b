#pragma once

#include <span>

#include "cli/flags/flags.h"

namespace reprise::cli {

std::span<const Flag> speculation_flags();

/// Whether the options name a draft model, and a kind of speculation that uses it.
bool uses_draft_model(const Options& options);

/// Warns of each of these flags that was given and has no effect, and of each --spec-type that cannot run.
void report_idle_speculation(const Options& options);

}  // namespace reprise::cli
