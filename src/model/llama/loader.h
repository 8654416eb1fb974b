#pragma once

#include <llama.h>

#include <cstddef>
#include <span>

#include "base/os/mapping_guard.h"
#include "base/os/pinned_file.h"
#include "model/load_options.h"
#include "model/placement.h"

namespace reprise::model {

/// Loads a model from its GGUF shards, and registers their memory mappings with `mapping`, unless that is
/// null, before any tensor is read. The caller owns the result.
/// Throws an Error that says what is wrong with the files or the options.
llama_model* load_llama_model(std::span<PinnedFile* const> files, const LoadOptions& options,
                              const Offload& offload, MappingGuard* mapping);

/// The layers that --n-gpu-layers counts. The last is the output.
size_t count_offloadable_layers(const llama_model* model);

}  // namespace reprise::model
