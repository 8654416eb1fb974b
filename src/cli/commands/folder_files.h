#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace reprise::cli {

/// A file, and the id of the document that it becomes.
struct SourceFile {
    std::string file;
    std::string id;
    std::string url;  ///< What the document remembers of it: file://HOST/PATH. Empty for a pipe.

    /// Whether nobody asked for this very file, so that it is skipped if it is no document, or holds a key.
    bool is_optional = false;
};

/// A valid id for any file name. Most names are used unchanged. Otherwise bytes that an id may not hold
/// become %XX, and a hash replaces the middle of a name that is too long.
std::string id_for(const std::string& name);

/// A path as ids and URLs spell it.
std::string escaped_path(const std::filesystem::path& path);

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

}  // namespace reprise::cli
