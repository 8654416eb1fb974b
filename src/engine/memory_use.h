#pragma once

#include "engine/options.h"
#include "model/llama/dry_run.h"
#include "model/model.h"

namespace reprise::engine {

/// The most memory that a model would take on llama.cpp's kernels, as `run` places it: its weights on the
/// GPUs, the llama.cpp engine if it generates text, and if it `embeds`, an embedder at its longest input.
/// Weights on the host are left out, as they are mapped from the file. Throws as DryRun::measure does.
model::DeviceBytes measure_memory(const model::Model& model, const model::DryRun& run,
                                  const EngineOptions& options, bool embeds);

}  // namespace reprise::engine
