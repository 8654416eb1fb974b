#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/document_span.h"
#include "documents/search/search.h"

namespace reprise::documents {

class DocumentDb;
class IndexFile;

/// A store's `search` folder, with an IndexFile for each tenant, so that neither results nor statistics can
/// cross between them. An index is brought up to date by comparing it with the DocumentDb, and so follows
/// changes that any process or release has made. One that is missing, damaged or of another format is
/// rebuilt.
///
/// Any thread may call, and other processes may share the folder. Every failure is an Error.
class SearchIndex {
public:
    /// Is called between the steps of long work, and may throw to end it. What was done so far is kept.
    using OnProgress = std::function<void(size_t done, size_t total)>;

    /// `db` must outlive this.
    SearchIndex(const std::filesystem::path& store, DocumentDb& db) : folder_(store / "search"), db_(db) {}

    /// Is quick if no document has changed since the last call.
    void update(const std::string& tenant, const OnProgress& on_progress);

    /// Updates the index, and searches it. If the disk does not allow that, it indexes in memory for this
    /// call.
    std::vector<SearchHit> find(const std::string& tenant, const SearchQuery& query,
                                const OnProgress& on_progress);

    /// Removes a deleted or replaced text from the index, or else removes the index.
    void forget(const Invalidation& invalidation) const;

    /// The passages that have no vector of this embedder, as of the last update.
    [[nodiscard]] size_t unembedded_count(const std::string& tenant, EmbedderId embedder) const;

    /// Gives those passages the vectors that `embed` returns for their texts, a few at a time. It stops early
    /// if `goes_on` returns false.
    using Embed = std::function<std::vector<std::vector<float>>(std::span<const std::string_view>)>;
    void add_vectors(const std::string& tenant, EmbedderId embedder, const Embed& embed,
                     const std::function<bool(size_t done, size_t total)>& goes_on);

    /// Changes whenever an index may need an update.
    [[nodiscard]] int64_t generation() const;

private:
    struct Tenant {
        std::mutex embedding;  ///< Keeps two threads from computing the same vectors.
        std::timed_mutex updating;

        // As of the last update. The count tells if the file has been removed since.
        int64_t generation = -1;
        int64_t document_count = 0;
    };

    Tenant& state_of(const std::string& tenant);
    [[nodiscard]] std::filesystem::path path_of(const TenantTag& tenant) const;
    void use(const std::string& tenant, const std::function<void(IndexFile&)>& work) const;
    void update(const std::string& tenant, IndexFile& index, const OnProgress& on_progress);
    int64_t catch_up(const std::string& tenant, IndexFile& index, const OnProgress& on_progress);
    size_t put_some(const std::string& tenant, IndexFile& index, std::span<const std::string> ids);

    std::filesystem::path folder_;
    DocumentDb& db_;
    std::mutex mutex_;
    std::map<std::string, Tenant> tenants_;
};

}  // namespace reprise::documents
