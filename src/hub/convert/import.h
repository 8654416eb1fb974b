#pragma once

#include <filesystem>
#include <string_view>

#include "hub/hub.h"
#include "hub/source.h"

namespace reprise::hub {

/// The GGUF file under `imports` that holds the checkpoint in `source` as `quant`. It is made if it is
/// absent or cut, or if one of the checkpoint's files has changed; it never exists in part. The same
/// holds for the tokenizer's definition beside it, and either is made without touching the other.
std::filesystem::path import_safetensors(const ModelSource& source, std::string_view quant,
                                         const std::filesystem::path& imports, const HubOptions& options);

}  // namespace reprise::hub
