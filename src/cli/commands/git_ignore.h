#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/os/env.h"

namespace reprise::cli {

/// The top of the git checkout that `folder` is in, if there is one.
std::optional<std::filesystem::path> checkout_of(const std::filesystem::path& folder);

/// Asks git which of a folder's files are ignored: by the .gitignore files in it and above it in its
/// checkout, by the checkout's .git/info/exclude, and by the user's own list. The folder need not be in a
/// checkout.
///
/// git is given an empty repository in place of the checkout's, whose configuration could name programs to
/// run. Every call throws an `unsupported` Error if git is missing or fails.
class GitIgnore {
public:
    explicit GitIgnore(const std::filesystem::path& folder);

    /// `paths` are relative to the folder.
    [[nodiscard]] std::set<std::filesystem::path> ignored_among(
        std::span<const std::filesystem::path> paths) const;

private:
    struct TemporaryFolder {
        TemporaryFolder();
        TemporaryFolder(const TemporaryFolder&) = delete;
        TemporaryFolder& operator=(const TemporaryFolder&) = delete;
        ~TemporaryFolder();

        std::string path;
    };

    [[nodiscard]] ProcessResult run(const std::vector<std::string>& arguments,
                                    std::string_view input = {}) const;
    [[noreturn]] void fail() const;

    TemporaryFolder repository_;
    std::filesystem::path folder_;
    std::filesystem::path top_;  ///< The highest folder whose rules apply.
};

}  // namespace reprise::cli
