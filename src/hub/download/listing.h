#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "hub/json.h"

struct evp_md_ctx_st;

namespace reprise::hub {

/// The files of a repository at one commit. Names and ids become paths, so unsafe ones are rejected.
struct RepositoryListing {
    struct Entry {
        uint64_t bytes = 0;
        std::string git_id;    ///< The SHA-1 of the git blob.
        std::string sha256;    ///< Of the content. Only Git LFS files have one.
        std::string xet_hash;  ///< Unused here, but kept for other readers of the cache.

        /// The file's checksum, and its name among the cache's blobs.
        [[nodiscard]] const std::string& id() const { return sha256.empty() ? git_id : sha256; }

        /// False where the hub masks checksums, as it does in a gated repository until access is granted.
        [[nodiscard]] bool has_checksum() const;
    };

    std::string commit;
    std::map<std::string, Entry> files;

    [[nodiscard]] std::set<std::string> names() const;

    /// Adds one reply of the hub's tree API.
    void add_page(const JsonField& page);

    /// The format that huggingface_hub keeps in trees/COMMIT.json.
    [[nodiscard]] std::string to_cached() const;
    static RepositoryListing from_cached(std::string commit, const JsonField& cached);
};

bool is_commit(std::string_view text);

/// Verifies a file against its entry in a listing: by its SHA-256 if it has one, or else by its git blob id.
class FileVerifier {
public:
    explicit FileVerifier(const RepositoryListing::Entry& entry);

    void add(std::span<const std::byte> data);

    /// Whether the bytes that were added have the expected hash. Call it once.
    [[nodiscard]] bool matches();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
    std::string expected_;
};

}  // namespace reprise::hub
