#pragma once

#include <filesystem>
#include <vector>

namespace reprise::model {

/// The files of the model that `path` is a shard of, in order, by its name alone. Only `path` if it is not
/// named like a shard.
std::vector<std::filesystem::path> shards_of(const std::filesystem::path& path);

}  // namespace reprise::model
