#pragma once

#include <cstddef>

#include "app/check/session.h"

namespace reprise::check {

inline constexpr size_t kCacheSteps = 14;

/// Tries a model that generates text: each way in which cached state reaches a request must reuse what it
/// should, and give a cold run's answer. Measures the speeds and the size of the state. It restarts the
/// session. Throws an `invalid` Error if the context is too short for the trials.
void try_cache(Session& session);

}  // namespace reprise::check
