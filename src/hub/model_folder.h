#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reprise::hub {

/// A model in a folder of the user's.
struct FolderModel {
    std::string name;
    std::string alias;                ///< May be empty.
    std::filesystem::path path;       ///< A GGUF file, the first shard, or a folder of safetensors.
    std::filesystem::path projector;  ///< Empty if it has none.
};

/// The models in `root` and in the folders below it, by the names of their files alone. docs/router.md says
/// how they are named. Throws an Error if `root` cannot be read.
std::vector<FolderModel> models_in_folder(const std::filesystem::path& root);

}  // namespace reprise::hub
