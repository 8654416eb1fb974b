#pragma once

#include <memory>

#include "engine/embedding/embedder.h"
#include "scheduler/options.h"
#include "scheduler/service.h"

namespace reprise::scheduler {

/// The EngineClient of an encoder-only model. It has no slots and no cache, and refuses generation and slot
/// operations with an `unsupported` Error that names the route to use.
std::unique_ptr<EngineClient> make_no_generation(const engine::Embedder::Traits& traits,
                                                 const SchedulerOptions& options);

}  // namespace reprise::scheduler
