#include "cli/commands/file_filter.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>
#include <utility>

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

/// Hidden files, such as .env and .netrc, are never taken anyway.
constexpr std::array kSecretNames{"*.env",
                                  "*.env.local",
                                  "*.env.prod*",
                                  "*.jks",
                                  "*.kdbx",
                                  "*.key",
                                  "*.keystore",
                                  "*.p12",
                                  "*.pem",
                                  "*.pfx",
                                  "*.ppk",
                                  "*.tfstate",
                                  "*.tfstate.*",
                                  "*.tfvars",
                                  "id_dsa",
                                  "id_ecdsa",
                                  "id_ed25519",
                                  "id_rsa",
                                  "kubeconfig",
                                  "credentials",
                                  "credentials.json",
                                  "secrets.json",
                                  "secrets.toml",
                                  "secrets.yaml",
                                  "secrets.yml",
                                  "client_secret*.json"};

/// Without a final slash, nor the slash or `./` that only anchors it.
std::string_view bare_pattern(std::string_view text) {
    if (text.starts_with("./")) text.remove_prefix(1);
    if (text.starts_with('/')) text.remove_prefix(1);
    if (text.ends_with('/')) text.remove_suffix(1);
    return text;
}

}  // namespace

std::string_view name_of(Skip reason) {
    constexpr std::array kNames{"ignored", "secret", "link", "picture", "binary", "empty"};
    return kNames.at(std::to_underlying(reason));
}

bool is_generated_folder(const fs::path& folder) {
    constexpr std::array kNames{"node_modules", "bower_components", "site-packages", "__pycache__"};
    constexpr std::array kMarkers{"pyvenv.cfg", "bin/activate", "conda-meta", "CMakeCache.txt",
                                  "CACHEDIR.TAG"};
    std::error_code absent;
    return std::ranges::contains(kNames, folder.filename().native()) ||
           std::ranges::any_of(kMarkers, [&](const char* name) { return fs::exists(folder / name, absent); });
}

// A text may speak of such a header. Only a key has a line of base64 soon after it.
bool holds_private_key(std::string_view bytes) {
    constexpr size_t kReach = 256;
    constexpr size_t kLine = 60;
    const auto is_base64 = [](unsigned char byte) {
        return std::isalnum(byte) != 0 || byte == '+' || byte == '/';
    };
    for (const std::string_view header : {"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"}) {
        for (size_t at = bytes.find(header); at != std::string_view::npos; at = bytes.find(header, at + 1)) {
            if (!std::ranges::search_n(bytes.substr(at, kReach), kLine, true, {}, is_base64).empty())
                return true;
        }
    }
    return false;
}

FileFilter::Pattern::Pattern(std::string_view text)
    : is_anchored(text.substr(0, text.size() - 1).contains('/')),
      names_skipped_kind(skip_for(text).has_value()),
      glob(bare_pattern(text)) {}

bool FileFilter::Pattern::matches(const fs::path& path) const {
    for (fs::path part = path; part.has_relative_path(); part = part.parent_path()) {
        if (glob.matches((is_anchored ? part : part.filename()).native())) return true;
    }
    return false;
}

FileFilter::FileFilter(std::span<const std::string> includes, std::span<const std::string> excludes) {
    for (const std::string& text : includes) includes_.emplace_back(text);
    for (const std::string& text : excludes) excludes_.emplace_back(text);
}

bool FileFilter::excludes(const fs::path& path) const {
    return std::ranges::any_of(excludes_, [&](const Pattern& pattern) { return pattern.matches(path); });
}

bool FileFilter::includes(const fs::path& path) const {
    return includes_.empty() ||
           std::ranges::any_of(includes_, [&](const Pattern& pattern) { return pattern.matches(path); });
}

std::optional<Skip> FileFilter::skip_for(const fs::path& path) {
    const fs::path name = path.filename();
    const auto is_named = [&](const char* pattern) {
        return fnmatch(pattern, name.c_str(), FNM_CASEFOLD) == 0;
    };
    if (std::ranges::any_of(kSecretNames, is_named)) return Skip::secret;
    return is_named("*.svg") ? std::optional(Skip::picture) : std::nullopt;
}

bool FileFilter::insists_on(const fs::path& path) const {
    return std::ranges::any_of(includes_, [&](const Pattern& pattern) {
        return pattern.names_skipped_kind && pattern.matches(path);
    });
}

}  // namespace reprise::cli
