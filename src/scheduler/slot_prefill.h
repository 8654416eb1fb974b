#pragma once

#include <memory>

#include "scheduler/request_state.h"

namespace reprise::scheduler {

/// A request that prefills a slot's tokens, in the slot's scope.
Request prefill_request(const Slot& slot, const AdapterScales& adapters);

/// The internal request that a slot with Slot::awaits_prefill waits for. It covers only whole chunks.
std::shared_ptr<RequestState> make_idle_prefill(ModelContext& model_context, const Slot& slot);

}  // namespace reprise::scheduler
