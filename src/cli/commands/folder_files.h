#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::cli {

/// A file, and the id of the document that it becomes.
struct SourceFile {
    std::string file;
    std::string id;
    std::string url;  ///< What the document remembers of it: file://HOST/PATH. Empty for a pipe.
};

/// A valid id for any file name. Most names are used unchanged. Otherwise bytes that an id may not hold
/// become %XX, and a hash replaces the middle of a name that is too long.
std::string id_for(const std::string& name);

/// Names the files of this machine, and recognises them in a document's source.
class FileUrls {
public:
    /// The URLs for a store that only this machine uses have no host name, since that changes with each run
    /// in a container.
    explicit FileUrls(bool names_host);

    /// The same for every way to spell the file's folder.
    [[nodiscard]] std::string of(const std::filesystem::path& file) const;

    /// The path in a document's source, unless that is no file, or another machine's.
    [[nodiscard]] std::optional<std::string> path_in(std::string_view url) const;

private:
    std::string host_;
    bool names_host_;
};

/// A folder whose files are documents, each with an id of `prefix` and its path in there.
class SyncedFolder {
public:
    /// Lists the files. Leaves out what is hidden, `store`, links to folders, and whatever else is no file.
    /// Throws an Error if `folder` is none.
    SyncedFolder(const std::filesystem::path& folder, std::string prefix, const std::filesystem::path& store,
                 FileUrls urls);

    /// In order of id.
    [[nodiscard]] std::span<const SourceFile> sources() const { return sources_; }

    /// An error message for each folder that could not be listed.
    [[nodiscard]] std::span<const std::string> errors() const { return errors_; }

    /// Whether the file of an id under the prefix is there, even if it is one that the listing leaves out.
    [[nodiscard]] bool has_file_for(const std::string& id) const;

    /// Whether a document came from this folder, under this prefix.
    [[nodiscard]] bool gave(const std::string& id, std::string_view source) const;

private:
    void add_files(const std::filesystem::path& folder, const std::string& inner,
                   const std::filesystem::path& store);

    std::filesystem::path folder_;
    std::string prefix_;
    FileUrls urls_;
    std::string url_;  ///< Ends with a slash.
    std::vector<SourceFile> sources_;
    std::vector<std::string> errors_;
};

}  // namespace reprise::cli
