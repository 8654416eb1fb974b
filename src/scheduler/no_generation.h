#pragma once

#include <memory>

#include "engine/embedding/embedder.h"
#include "scheduler/options.h"
#include "scheduler/service.h"

namespace reprise::scheduler {

/// Stands in for the scheduler of a model that has only embeddings to give. It has no slots and no cache,
/// and answers all work with an `unsupported` Error that names the route to use.
std::unique_ptr<EngineClient> make_no_generation(const engine::Embedder::Traits& traits,
                                                 const SchedulerOptions& options);

}  // namespace reprise::scheduler
