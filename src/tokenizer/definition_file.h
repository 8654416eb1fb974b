#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "tokenizer/definition.h"

// An import keeps its Definition in a file beside its GGUF file. Slot files and cached state are tied to the
// hash of the GGUF file, so they outlive any change to this one.
namespace reprise::tokenizer {

/// Raise it when a checkpoint would give another definition, or a definition another file.
inline constexpr uint32_t kDefinitionRevision = 1;

/// Where the definition of the GGUF file `model` is kept.
std::filesystem::path definition_path(const std::filesystem::path& model);

/// The content of such a file.
std::string serialize(const Definition& definition);

/// The definition that is kept beside `model`, which has `size` tokens, if there is one. Throws an Error if
/// it is damaged or does not fit the model.
std::optional<Definition> read_definition(const std::filesystem::path& model, size_t size);

}  // namespace reprise::tokenizer
