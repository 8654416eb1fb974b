#pragma once

#include <filesystem>

#include "model/load_options.h"

namespace reprise::model {

/// Overrides of metadata for a sound model that llama.cpp refuses by a fault of its own. They change no
/// result. Empty for any other file.
Overrides load_corrections(const std::filesystem::path& path);

}  // namespace reprise::model
