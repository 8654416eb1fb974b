#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/os/env.h"
#include "cli/commands/file_filter.h"
#include "cli/commands/folder_files.h"
#include "cli/flags/options.h"

namespace reprise::cli {

/// The folder of `doc sync`, as it was when this was made. Its files are documents, each with an id of the
/// prefix and its path in there.
class SyncedFolder {
public:
    /// Lists the files, and opens none. It leaves out without a word what is hidden or excluded, the store,
    /// and whatever is no file. Throws an Error if the folder is none.
    SyncedFolder(const Options& options, FileUrls urls);

    /// With its slash, unless it is empty.
    [[nodiscard]] const std::string& prefix() const { return prefix_; }

    /// In order of id.
    [[nodiscard]] std::span<const SourceFile> sources() const { return sources_; }

    /// The files and folders that were passed over, by their path in the folder.
    [[nodiscard]] const std::map<std::filesystem::path, Skip>& skipped() const { return skipped_; }

    /// An error message for each folder that could not be listed.
    [[nodiscard]] std::span<const std::string> errors() const { return errors_; }

    /// Whether a document came from this folder, under this prefix.
    [[nodiscard]] bool gave(const std::string& id, std::string_view source) const;

    /// Whether the file of an id under the prefix is there, even if it is hidden or excluded. One that is
    /// ignored, a secret or a link out of the folder does not count.
    [[nodiscard]] bool has_file_for(const std::string& id, std::string_view source) const;

    /// Whether any file, folder or .gitignore has been changed, added or removed since. It takes one stat()
    /// for each, and so also works on network drives, which send no notices.
    [[nodiscard]] bool has_changed() const;

    /// The sources that `earlier` lacks, or that have been changed since it was made. All, if it is null.
    [[nodiscard]] std::vector<SourceFile> changed_since(const SyncedFolder* earlier) const;

    /// Makes a later folder's changed_since() list these files whatever happens to them.
    void count_as_changed(std::set<std::string> files) { retries_ = std::move(files); }

private:
    using Paths = std::vector<std::filesystem::path>;  ///< Relative to the folder.

    void list(const std::filesystem::path& inner, Paths& entries);
    void add_file(const std::filesystem::path& inner);
    void add_links(const Paths& links);
    [[nodiscard]] std::optional<std::string> inner_path_in(std::string_view source) const;

    std::filesystem::path folder_;
    std::filesystem::path store_;
    std::string prefix_;
    FileUrls urls_;
    std::string url_;  ///< Ends with a slash.
    FileFilter filter_;
    bool has_git_rules_ = false;
    std::vector<SourceFile> sources_;
    std::map<std::filesystem::path, Skip> skipped_;
    std::vector<std::string> errors_;
    std::set<std::string> retries_;
    std::map<std::string, std::optional<FileStamp>> stamps_;  ///< Of what has_changed() looks at.
};

}  // namespace reprise::cli
