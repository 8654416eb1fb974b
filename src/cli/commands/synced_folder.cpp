#include "cli/commands/synced_folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "base/error.h"
#include "cli/commands/git_ignore.h"

namespace reprise::cli {
namespace {

namespace fs = std::filesystem;

std::string require_folder(const std::string& folder) {
    std::error_code ignored;
    if (folder.empty()) throw Error(ErrorKind::invalid, "the folder's name is empty");
    if (!fs::exists(folder, ignored))
        throw Error(ErrorKind::not_found, fmt::format("{} does not exist", folder));
    if (!fs::is_directory(folder, ignored))
        throw Error(ErrorKind::invalid,
                    fmt::format("{} is no folder: `reprise doc add` takes files", folder));
    return folder;
}

std::string prefix_for(const fs::path& folder, const ClientOptions& options) {
    const fs::path whole = (fs::absolute(folder) / "").lexically_normal();
    std::string prefix = id_for(options.prefix.value_or(whole.parent_path().filename()));
    if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
    return prefix;
}

std::optional<FileStamp> stamp_if_any(const fs::path& path) try {
    return Env::system().stat(path);
} catch (const IoError&) {
    return std::nullopt;  // Reading it says what is wrong.
}

}  // namespace

// The walk takes one level at a time, so that git runs once for each level and no ignored folder is entered.
SyncedFolder::SyncedFolder(const Options& options, FileUrls urls)
    : folder_(require_folder(options.arguments.front())),
      store_(options.runtime.store),
      prefix_(prefix_for(folder_, options.client)),
      urls_(std::move(urls)),
      url_(urls_.of(folder_ / "")),
      filter_(options.client.includes, options.client.excludes),
      has_git_rules_(checkout_of(folder_).has_value()) {
    const bool ignores = options.client.ignores;
    std::optional<GitIgnore> git;
    Paths links;
    for (Paths level{""}; !level.empty();) {
        Paths entries;
        for (const fs::path& inner : std::exchange(level, {})) list(inner, entries);
        if (ignores && has_git_rules_ && !git) git.emplace(folder_);
        const std::set<fs::path> ignored = git ? git->ignored_among(entries) : std::set<fs::path>();
        for (const fs::path& inner : entries) {
            std::error_code vanished;
            const fs::file_status status = fs::symlink_status(folder_ / inner, vanished);
            const bool is_folder = fs::is_directory(status);
            if (!is_folder && !filter_.includes(inner)) continue;
            if (ignored.contains(inner) || (ignores && is_folder && is_generated_folder(folder_ / inner))) {
                skipped_.emplace(inner, Skip::ignored);
            } else if (is_folder) {
                level.push_back(inner);
            } else if (fs::is_symlink(status)) {
                links.push_back(inner);
            } else if (!fs::is_other(status)) {
                add_file(inner);
            }
        }
    }
    add_links(links);
    std::ranges::sort(sources_, {}, &SourceFile::id);
}

void SyncedFolder::list(const fs::path& inner, Paths& entries) {
    const fs::path folder = inner.empty() ? folder_ : folder_ / inner;
    stamps_[folder] = stamp_if_any(folder);
    std::error_code fault;
    for (fs::directory_iterator entry(folder, fault), end; !fault && entry != end; entry.increment(fault)) {
        const std::string name = entry->path().filename();
        if (name == ".gitignore") {
            has_git_rules_ = true;
            stamps_[entry->path()] = stamp_if_any(*entry);
        }
        std::error_code absent;
        if (name.starts_with('.') || filter_.excludes(inner / name)) continue;
        if (entry->is_directory(absent) && fs::equivalent(*entry, store_, absent)) continue;
        entries.push_back(inner / name);
    }
    if (fault) errors_.push_back(fmt::format("cannot list {}: {}", folder.string(), fault.message()));
}

void SyncedFolder::add_file(const fs::path& inner) {
    const bool is_optional = !filter_.insists_on(inner);
    if (const std::optional<Skip> reason = FileFilter::skip_for(inner); reason && is_optional) {
        skipped_.emplace(inner, *reason);
        return;
    }
    const fs::path file = folder_ / inner;
    const std::string path = escaped_path(inner);
    stamps_[file] = stamp_if_any(file);
    sources_.push_back(
        {.file = file, .id = id_for(prefix_ + path), .url = url_ + path, .is_optional = is_optional});
}

/// A link is followed only to a file that is taken itself. So it leads neither out of the folder, nor to a
/// secret in it.
void SyncedFolder::add_links(const Paths& links) {
    if (links.empty()) return;
    const fs::path top = fs::canonical(folder_);
    const std::set<std::string> taken(std::from_range, sources_ | std::views::transform(&SourceFile::file));
    for (const fs::path& inner : links) {
        std::error_code broken;
        if (taken.contains(folder_ / fs::canonical(folder_ / inner, broken).lexically_relative(top))) {
            add_file(inner);
        } else {
            skipped_.emplace(inner, Skip::link);
        }
    }
}

std::optional<std::string> SyncedFolder::inner_path_in(std::string_view source) const {
    const std::string root = urls_.path_in(url_).value_or("");
    const std::optional<std::string> path = urls_.path_in(source);
    return path && path->starts_with(root) ? std::optional(path->substr(root.size())) : std::nullopt;
}

bool SyncedFolder::gave(const std::string& id, std::string_view source) const {
    const std::optional<std::string> inner = inner_path_in(source);
    return inner && id == id_for(prefix_ + *inner);
}

bool SyncedFolder::has_file_for(const std::string& id, std::string_view source) const {
    if (std::ranges::binary_search(sources_, id, {}, &SourceFile::id)) return true;
    const fs::path inner = inner_path_in(source).value_or(id.substr(std::min(id.size(), prefix_.size())));
    const bool is_selected = filter_.includes(inner) && !filter_.excludes(inner);
    for (fs::path part = inner; is_selected && part.has_relative_path(); part = part.parent_path()) {
        const auto found = skipped_.find(part);
        if (found == skipped_.end() || found->second == Skip::picture) continue;
        // A folder that has been moved, with a link left in its place, has not lost its files.
        if (found->second != Skip::link || part == inner) return false;
    }
    std::error_code absent;
    return fs::is_regular_file(folder_ / inner, absent);
}

bool SyncedFolder::has_changed() const {
    return std::ranges::any_of(stamps_,
                               [](const auto& known) { return stamp_if_any(known.first) != known.second; });
}

std::vector<SourceFile> SyncedFolder::changed_since(const SyncedFolder* earlier) const {
    if (earlier == nullptr) return sources_;
    return {std::from_range, sources_ | std::views::filter([&](const SourceFile& source) {
                                 const auto known = earlier->stamps_.find(source.file);
                                 return known == earlier->stamps_.end() ||
                                        earlier->retries_.contains(source.file) ||
                                        known->second != stamps_.at(source.file);
                             })};
}

}  // namespace reprise::cli
