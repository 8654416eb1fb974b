#include "hub/download/repository_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/env.h"
#include "hub/download/shared_file.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

namespace fs = std::filesystem;

// Two dashes stand for the slash in a folder's name, so the hub allows them in no name.
bool is_name(std::string_view name) {
    return !name.empty() && std::ranges::all_of(name, is_plain) && !name.starts_with('.') &&
           !name.contains("--");
}

std::string folder_name(std::string_view repository) {
    const std::string_view owner = repository.substr(0, repository.find('/'));
    const std::string_view name = repository.substr(std::min(owner.size() + 1, repository.size()));
    if (!is_name(owner) || !is_name(name)) {
        throw Error(ErrorKind::invalid, fmt::format("{} is not a repository's name: write OWNER/REPO or "
                                                    "OWNER/REPO:QUANT",
                                                    quote(repository)));
    }
    return fmt::format("models--{}--{}", owner, name);
}

bool is_whole(const fs::path& path, const RepositoryListing::Entry& entry) {
    std::error_code absent;
    return fs::file_size(path, absent) == entry.bytes && !absent;
}

}  // namespace

RepositoryCache::RepositoryCache(const fs::path& root, std::string repository)
    : repository_(std::move(repository)),
      folder_(root / folder_name(repository_)),
      locks_(root / ".locks" / folder_.filename()) {}

std::vector<std::string> RepositoryCache::repositories_in(const fs::path& root) {
    constexpr std::string_view kPrefix = "models--";
    std::vector<std::string> repositories;
    for (const fs::path& folder : Env::system().list(root)) {
        std::string name = folder.filename();
        const size_t slash = name.find("--", kPrefix.size());
        if (name.starts_with(kPrefix) && slash != std::string::npos)
            repositories.push_back(name.replace(slash, 2, "/").substr(kPrefix.size()));
    }
    std::ranges::sort(repositories);
    return repositories;
}

fs::path RepositoryCache::snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
}

fs::path RepositoryCache::listing_path(const std::string& commit) const {
    return folder_ / "trees" / (commit + ".json");
}

std::optional<std::string> RepositoryCache::main_commit() const {
    std::string commit = trim(read_text(folder_ / "refs" / "main").value_or(""));
    if (!is_commit(commit)) return std::nullopt;
    return commit;
}

std::optional<RepositoryListing> RepositoryCache::listing(const std::string& commit) const {
    const fs::path path = listing_path(commit);
    try {
        return RepositoryListing::from_cached(commit, JsonField::read(path, path));
    } catch (const Error& error) {
        log::debug("no usable listing: {}", error.what());
        return std::nullopt;
    }
}

bool RepositoryCache::link(const RepositoryListing& listing, const std::string& name) const {
    const RepositoryListing::Entry& entry = listing.files.at(name);
    if (is_whole(snapshot(listing.commit) / name, entry)) return true;
    if (!entry.has_checksum() || !is_whole(folder_ / "blobs" / entry.id(), entry)) return false;
    add(listing, name, [](const fs::path& /*blob*/) {});
    return true;
}

void RepositoryCache::add(const RepositoryListing& listing, const std::string& name,
                          const std::function<void(const fs::path&)>& download) const {
    const RepositoryListing::Entry& entry = listing.files.at(name);
    if (!entry.has_checksum()) {
        throw Error(ErrorKind::unavailable,
                    fmt::format("the hub gives no checksum for {} of {}: if the model is "
                                "gated, accept its terms and set HF_TOKEN",
                                name, repository_));
    }
    const SharedFile lock(locks_ / (entry.id() + ".lock"));
    const fs::path file = snapshot(listing.commit) / name;
    if (is_whole(file, entry)) return;
    const fs::path blob = folder_ / "blobs" / entry.id();
    if (!is_whole(blob, entry)) download(blob);

    fs::create_directories(file.parent_path());
    fs::remove(file);
    std::error_code has_no_links;
    fs::create_symlink(blob.lexically_relative(file.parent_path()), file, has_no_links);
    if (has_no_links) fs::rename(blob, file);
}

void RepositoryCache::set_main(const RepositoryListing& listing) const {
    write_text(listing_path(listing.commit), listing.to_cached());
    write_text(folder_ / "refs" / "main", listing.commit);
}

void RepositoryCache::remove(const std::set<std::string>& names) const {
    std::set<fs::path> unused;
    for (const fs::path& commit : Env::system().list(folder_ / "snapshots")) {
        for (const std::string& name : names) {
            unused.insert(fs::weakly_canonical(commit / name));
            fs::remove(commit / name);
        }
    }
    bool has_files = false;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder_ / "snapshots")) {
        unused.erase(fs::weakly_canonical(entry.path()));
        has_files |= !entry.is_directory();
    }
    // A link may lead to a file of the user's.
    const fs::path blobs = fs::weakly_canonical(folder_ / "blobs");
    for (const fs::path& file : unused) {
        if (file.parent_path() == blobs) fs::remove(file);
    }
    if (!has_files && Env::system().list(blobs).empty()) remove_all();
}

bool RepositoryCache::remove_incomplete() const {
    bool has_removed = false;
    for (const fs::path& blob : Env::system().list(folder_ / "blobs")) {
        if (blob.extension() == ".incomplete") has_removed |= fs::remove(blob);
    }
    return has_removed;
}

}  // namespace reprise::hub
