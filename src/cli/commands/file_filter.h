#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "documents/ids.h"

// Which of a folder's files are documents.
namespace reprise::cli {

/// Why `doc sync` passes over a file or a folder. None is a failure.
enum class Skip : uint8_t { ignored, secret, link, picture, binary, empty };

/// As --json and the summary spell it.
std::string_view name_of(Skip reason);

/// Whether a folder is one that a tool fills: installed packages, a virtual environment, a build or a cache.
bool is_generated_folder(const std::filesystem::path& folder);

bool holds_private_key(std::string_view bytes);

/// What --include and --exclude select. A pattern without a slash matches a name at any depth, and one with a
/// slash matches a path from the top. Paths are relative to the synced folder.
class FileFilter {
public:
    FileFilter(std::span<const std::string> includes, std::span<const std::string> excludes);

    /// Whether an --exclude matches the path or a folder above it.
    [[nodiscard]] bool excludes(const std::filesystem::path& path) const;

    /// The same for --include. True if there is none.
    [[nodiscard]] bool includes(const std::filesystem::path& path) const;

    /// Set if the name is that of a secret or a drawing, which are texts but no documents.
    [[nodiscard]] static std::optional<Skip> skip_for(const std::filesystem::path& path);

    /// Whether an --include asks for such a file by its kind or its name, as `*.pem` does and `etc/*` does
    /// not.
    [[nodiscard]] bool insists_on(const std::filesystem::path& path) const;

private:
    struct Pattern {
        explicit Pattern(std::string_view text);
        [[nodiscard]] bool matches(const std::filesystem::path& path) const;

        bool is_anchored;
        bool names_skipped_kind;
        documents::Glob glob;
    };

    std::vector<Pattern> includes_;
    std::vector<Pattern> excludes_;
};

}  // namespace reprise::cli
