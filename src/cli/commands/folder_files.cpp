#include "cli/commands/folder_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/key.h"
#include "base/utf8.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestId = 255;
constexpr std::string_view kFileScheme = "file://";

std::string escaped(const std::string& name) {
    const bool is_utf8 = utf8::is_valid(name);
    std::string text;
    for (const char letter : name) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool fits = byte >= ' ' && byte != 0x7F && (is_utf8 || byte < 0x80);
        text += fits ? std::string(1, letter) : fmt::format("%{:02X}", byte);
    }
    return text;
}

std::string shortened(const std::string& id) {
    if (id.size() <= kLongestId) return id;
    constexpr size_t kHead = 160;
    constexpr size_t kTail = 64;
    std::string head = id.substr(0, kHead);
    head.resize(head.size() - utf8::unfinished_tail(head));
    std::string_view tail = std::string_view(id).substr(id.size() - kTail);
    while (!utf8::is_valid(tail)) tail.remove_prefix(1);
    const Key hash = Hasher().text(id).finish();
    return fmt::format("{}~{}~{}", head, to_hex(std::span(hash).first(8)), tail);
}

std::string host_name() {
    std::array<char, HOST_NAME_MAX + 1> name{};
    gethostname(name.data(), name.size() - 1);
    return escaped(name.data());
}

}  // namespace

std::string id_for(const std::string& name) {
    return shortened(escaped(name));
}

FileUrls::FileUrls(bool names_host) : host_(host_name()), names_host_(names_host) {}

// The last part is not resolved: a link in a folder is that folder's file, wherever it leads.
std::string FileUrls::of(const fs::path& file) const {
    const fs::path whole = fs::absolute(file);
    std::error_code unresolved;
    fs::path folder = fs::canonical(whole.parent_path(), unresolved);
    if (unresolved) folder = whole.parent_path();
    std::string url = fmt::format("{}{}", kFileScheme, names_host_ ? host_ : "");
    for (const fs::path& part : folder.relative_path()) url += '/' + escaped(part);
    return url + '/' + escaped(whole.filename());
}

std::optional<std::string> FileUrls::path_in(std::string_view url) const {
    if (!url.starts_with(kFileScheme)) return std::nullopt;
    url.remove_prefix(kFileScheme.size());
    const std::string_view host = url.substr(0, url.find('/'));
    if (!host.empty() && host != host_) return std::nullopt;
    return std::string(url.substr(host.size()));
}

SyncedFolder::SyncedFolder(const fs::path& folder, std::string prefix, const fs::path& store, FileUrls urls)
    : folder_(folder), prefix_(std::move(prefix)), urls_(std::move(urls)), url_(urls_.of(folder / "")) {
    std::error_code ignored;
    if (!fs::exists(folder, ignored))
        throw Error(ErrorKind::not_found, fmt::format("{} does not exist", folder.string()));
    if (!fs::is_directory(folder, ignored))
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is no folder: `reprise doc add` takes files", folder.string()));
    add_files(folder, "", store);
    std::ranges::sort(sources_, {}, &SourceFile::id);
}

void SyncedFolder::add_files(const fs::path& folder, const std::string& inner, const fs::path& store) {
    std::error_code fault;
    for (fs::directory_iterator entry(folder, fault), end; !fault && entry != end; entry.increment(fault)) {
        const std::string name = entry->path().filename();
        if (name.starts_with('.')) continue;
        const std::string path = inner + escaped(name);
        std::error_code ignored;
        const fs::file_status status = entry->status(ignored);
        if (fs::is_directory(status)) {
            if (!entry->is_symlink(ignored) && !fs::equivalent(*entry, store, ignored))
                add_files(*entry, path + '/', store);
        } else if (!fs::is_other(status)) {
            // A broken link is listed too, so that reading it says what is wrong.
            sources_.push_back({.file = entry->path(), .id = shortened(prefix_ + path), .url = url_ + path});
        }
    }
    if (fault) errors_.push_back(fmt::format("cannot list {}: {}", folder.string(), fault.message()));
}

bool SyncedFolder::has_file_for(const std::string& id) const {
    std::error_code absent;
    return std::ranges::binary_search(sources_, id, {}, &SourceFile::id) ||
           fs::is_regular_file(folder_ / id.substr(std::min(id.size(), prefix_.size())), absent);
}

bool SyncedFolder::gave(const std::string& id, std::string_view source) const {
    const std::string root = urls_.path_in(url_).value_or("");
    const std::optional<std::string> path = urls_.path_in(source);
    return path && path->starts_with(root) && id == shortened(prefix_ + path->substr(root.size()));
}

}  // namespace reprise::cli
