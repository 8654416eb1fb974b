#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace reprise::hub {

/// Where a tensor lies in a safetensors file.
struct StoredTensor {
    std::filesystem::path file;
    ggml_type type;               ///< F32, F16 or BF16.
    std::vector<uint64_t> shape;  ///< Outermost first.
    uint64_t offset;              ///< From the start of the file.
    uint64_t bytes;

    /// `count` values from the index `first` on. Any thread may call it.
    [[nodiscard]] std::vector<float> read(uint64_t first, size_t count) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

/// Reads the header of a safetensors file. Throws unless every tensor has a supported type, and the tensors
/// fill the rest of the file exactly, with no gap or overlap. The `position_ids` buffers of old checkpoints
/// hold no weights, and are left out.
StoredTensors read_safetensors(const std::filesystem::path& path);

}  // namespace reprise::hub
