#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "hub/download/listing.h"

namespace reprise::hub {

/// One repository's part of the Hugging Face cache, laid out and locked as huggingface_hub does it:
///
///     models--OWNER--REPO/blobs/ID                 a file's content
///     models--OWNER--REPO/snapshots/COMMIT/NAME    a link to a blob
///     models--OWNER--REPO/trees/COMMIT.json        the listing
///     models--OWNER--REPO/refs/main                the commit last seen
///     .locks/models--OWNER--REPO/ID.lock           held while a blob is written or linked
class RepositoryCache {
public:
    /// Throws unless `repository` has the form OWNER/REPO. Touches no file.
    RepositoryCache(const std::filesystem::path& root, std::string repository);

    /// The repositories that have a folder under `root`, in order.
    static std::vector<std::string> repositories_in(const std::filesystem::path& root);

    [[nodiscard]] const std::string& repository() const { return repository_; }
    [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;

    /// Nothing if it is absent or damaged. Not every program that fills the cache keeps listings.
    [[nodiscard]] std::optional<std::string> main_commit() const;
    [[nodiscard]] std::optional<RepositoryListing> listing(const std::string& commit) const;

    /// Returns whether the snapshot has the file `name`, after linking it if only its blob was there.
    [[nodiscard]] bool link(const RepositoryListing& listing, const std::string& name) const;

    /// Adds the file `name` to the snapshot. If its blob is absent, calls `download` with the path to write
    /// it to.
    void add(const RepositoryListing& listing, const std::string& name,
             const std::function<void(const std::filesystem::path&)>& download) const;

    void set_main(const RepositoryListing& listing) const;

    /// Removes these files from every snapshot, with the blobs that no other file has. If nothing is left,
    /// the repository's folder goes too.
    void remove(const std::set<std::string>& names) const;

    void remove_all() const { std::filesystem::remove_all(folder_); }

    /// Removes the blobs of unfinished downloads. Returns whether there were any.
    [[nodiscard]] bool remove_incomplete() const;

private:
    [[nodiscard]] std::filesystem::path listing_path(const std::string& commit) const;

    std::string repository_;
    std::filesystem::path folder_;
    std::filesystem::path locks_;
};

}  // namespace reprise::hub
