#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace reprise::cli {

/// A file, and the id of the document that it is to be.
struct Source {
    std::string file;
    std::string id;
};

/// A valid id for any file's name. Most are their own; the rest get %XX for bytes that an id may not hold,
/// and a hash in place of the middle of one that is too long.
std::string id_for(const std::string& name);

struct FolderFiles {
    std::vector<Source> sources;      ///< In order of id.
    std::vector<std::string> faults;  ///< Why each folder that could not be listed could not.
};

/// The files under `folder`, each with an id of `prefix` and its path in there. Leaves out what is hidden,
/// `store`, links to folders, and whatever else is no file. Throws an Error if `folder` is none.
FolderFiles list_files(const std::filesystem::path& folder, const std::string& prefix,
                       const std::filesystem::path& store);

}  // namespace reprise::cli
