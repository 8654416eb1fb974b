#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The models that have been downloaded or imported. Nothing here asks the hub.
namespace reprise::hub {

struct CachedModel {
    std::string name;               ///< OWNER/REPO:QUANT, or FOLDER:QUANT for the import of a folder.
    std::set<std::string> aliases;  ///< One model of each repository is also OWNER/REPO.
    std::string repository;         ///< Empty for an import whose source is not in the cache.
    std::filesystem::path file;     ///< Its GGUF file, or the first shard.
    bool has_projector = false;
    uint64_t download_bytes = 0;  ///< Its files in the Hugging Face cache, of which it may share some.
    uint64_t import_bytes = 0;    ///< Zero if it was downloaded as GGUF.
};

/// The complete ones. What cannot be read is left out.
std::vector<CachedModel> cached_models();

/// The one that has this name or alias, ignoring case, or that is the file in OWNER/REPO:FILE. Null if none.
const CachedModel* find_cached(std::span<const CachedModel> models, std::string_view name);

/// The import of a folder of safetensors, if one has been made. It may be out of date.
std::optional<std::filesystem::path> find_import(const std::filesystem::path& folder);

/// Deletes its files. A projector or a checkpoint goes with the last model that needs it. Nothing outside
/// the two caches is touched, whatever links they hold. Throws an Error.
void remove_cached(const CachedModel& model);

/// Deletes what unfinished downloads of OWNER/REPO[:QUANT] have left. Returns whether there was anything.
bool remove_unfinished(std::string_view spec);

}  // namespace reprise::hub
