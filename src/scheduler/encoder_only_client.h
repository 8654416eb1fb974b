#pragma once

#include <memory>

#include "engine/embedding/embedder.h"
#include "scheduler/engine_client.h"
#include "scheduler/options.h"

namespace reprise::scheduler {

/// The EngineClient of an encoder-only model. It has no slots and no cache, and refuses generation and slot
/// operations with an `unsupported` Error that names the route to use.
std::unique_ptr<EngineClient> make_encoder_only_client(const engine::Embedder::Traits& traits,
                                                       const SchedulerOptions& options);

}  // namespace reprise::scheduler
