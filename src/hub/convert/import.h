#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "hub/hub.h"
#include "hub/source.h"

namespace reprise::hub {

/// An imported vision model's projector has the model's path with this after it.
inline constexpr const char* kProjectorSuffix = ".mmproj";

/// Converts the checkpoint in `source` to a GGUF file of type `quant` under `imports`, and returns its path.
/// An existing file is reused, unless it is truncated or one of the checkpoint's files has changed. It is
/// written atomically. The same holds for the tokenizer definition and any projector next to it, and each is
/// rewritten without touching the others.
std::filesystem::path import_safetensors(const ModelSource& source, std::string_view quant,
                                         const std::filesystem::path& imports, const HubOptions& options);

/// The folder under `imports` for the source of this name.
std::filesystem::path import_folder(const std::filesystem::path& imports, const std::string& source);

struct Import {
    std::string quant;
    std::filesystem::path file;
};

/// The finished imports in such a folder. The first is the one that an empty `quant` prefers.
std::vector<Import> imports_in(const std::filesystem::path& folder);

}  // namespace reprise::hub
