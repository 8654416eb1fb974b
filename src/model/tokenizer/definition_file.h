#pragma once

#include <cstdint>
#include <string>

#include "base/os/pinned_file.h"
#include "model/tokenizer/definition.h"

// An import keeps its Definition in a file beside its GGUF file. Slot files and cached state are tied to the
// hash of the GGUF file, so they outlive any change to this one.
namespace reprise::tokenizer {

/// Raise it when the same checkpoint would give a different definition, or the file's format changes.
inline constexpr uint32_t kDefinitionRevision = 1;

/// Appended to the GGUF file's name.
inline constexpr const char* kDefinitionSuffix = ".tokenizer";

/// Returns the content of a definition file.
std::string serialize(const Definition& definition);

/// The definition of a model that has `size` tokens. Throws an Error if it is damaged or does not fit.
Definition read_definition(const PinnedFile& source, size_t size);

}  // namespace reprise::tokenizer
