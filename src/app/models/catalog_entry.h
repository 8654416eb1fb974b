#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "app/model_options.h"

namespace reprise::app {

enum class ModelSource : uint8_t { command_line, preset, models_dir, cache, ollama };

/// A model that a server offers, whether or not it is loaded.
struct CatalogEntry {
    std::string name;  ///< Requests name the model by this or by one of its aliases. Replies use this.
    ModelSource source = ModelSource::command_line;
    ModelOptions options;
    std::filesystem::path file;          ///< Its GGUF file or first shard, if it is on this machine.
    std::vector<std::string> arguments;  ///< The flags that `options` was made from.
    std::string preset;                  ///< The same as a section of a preset file.
    bool has_projector = false;          ///< Whether one was downloaded or imported with it.
    std::string problem;                 ///< If not empty, why it cannot be loaded.
    bool loads_on_startup = false;
    std::optional<std::chrono::seconds> sleeps_after;  ///< Overrides the manager's option.
};

}  // namespace reprise::app
