#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::cli {

/// A file, and the document that it is to be.
struct SourceFile {
    std::string file;
    std::string id;
    std::string url;  ///< What the document remembers of it: file://HOST/PATH. Empty for a pipe.
};

/// A valid id for any file's name. Most are their own; the rest get %XX for bytes that an id may not hold,
/// and a hash in place of the middle of one that is too long.
std::string id_for(const std::string& name);

/// Names the files of this machine, and recognises them in a document's source.
class FileUrls {
public:
    /// A store that only this machine uses needs no host's name, which in a container changes with each run.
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

    /// Why each folder that could not be listed could not.
    [[nodiscard]] std::span<const std::string> faults() const { return faults_; }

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
    std::string url_;  ///< With its slash.
    std::vector<SourceFile> sources_;
    std::vector<std::string> faults_;
};

}  // namespace reprise::cli
