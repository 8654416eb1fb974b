#pragma once

#include <llama.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/os/mapping_guard.h"
#include "base/os/pinned_file.h"
#include "model/load_options.h"

namespace reprise::model {

/// Loads a model from its GGUF shards, and registers their memory mappings with `mapping` before any tensor
/// is read. No `devices` means the CPU, and negative `gpu_layers` means all. The caller owns the result.
/// Throws an Error that says what is wrong with the files or the options.
llama_model* load_llama_model(std::span<PinnedFile* const> files, const LoadOptions& options,
                              std::vector<ggml_backend_dev_t> devices, int32_t gpu_layers,
                              MappingGuard& mapping);

/// How many layers stay on the CPU when the model is loaded with `gpu_layers`.
size_t count_cpu_layers(const llama_model* model, int32_t gpu_layers);

}  // namespace reprise::model
