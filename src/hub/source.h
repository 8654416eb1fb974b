#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace reprise::hub {

/// A folder or a repository that holds a model. A repository's files are downloaded on demand.
struct ModelSource {
    std::string name;              ///< OWNER/REPO, or the folder's path.
    std::filesystem::path folder;  ///< Where its files are once fetched.
    std::set<std::string> files;   ///< Relative to `folder`.
    bool may_have_more = false;    ///< `files` lists only the downloaded part of a repository.

    /// Makes one of `files` available in `folder`, and returns whether it could. Empty if they are all there.
    std::function<bool(const std::string&)> obtain;

    /// The path of `file`, downloaded if necessary. Throws `not_found` if it is not available.
    std::filesystem::path fetch(const std::string& file) const;  // NOLINT(modernize-use-nodiscard)
};

/// NAME[:QUANT] as its two parts.
std::pair<std::string, std::string> split_quant(std::string_view spec);

/// What a failure of std::filesystem means to the user.
Error file_error(const std::filesystem::filesystem_error& error);

/// The files in `folder` and in the folders directly inside it, less hidden ones. None if it is missing.
std::set<std::string> files_under(const std::filesystem::path& folder);

}  // namespace reprise::hub
