#pragma once

#include <cstdint>
#include <filesystem>

#include "app/model_options.h"

namespace reprise::app {

/// What a model is for, as its file says.
enum class ModelRole : uint8_t { generates, embeds, reranks };

struct Trial {
    ModelRole role = ModelRole::generates;
    uint64_t weight_bytes = 0;
};

/// Loads a model without its weights and plans its graph, in a copy of this process. llama.cpp aborts on some
/// damaged files, which must not end the models that are running. Throws the Error that a load would, or one
/// that describes the crash.
Trial trial_load(const std::filesystem::path& file, const ModelOptions& options);

}  // namespace reprise::app
