#pragma once

#include "app/runtime.h"
#include "model/model.h"

namespace reprise::app {

/// Has our kernels map the packed weights of `model` from a file in the store, unless the options rule
/// that out. Call it before the model gets an engine.
void keep_packed_weights(const model::Model& model, const RuntimeOptions& options);

/// Whether the weights are read from a mapped file, and not from a copy in memory.
bool computes_from_mapping(const model::Model& model, const RuntimeOptions& options);

}  // namespace reprise::app
