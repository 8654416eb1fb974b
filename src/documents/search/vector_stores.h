#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/document_span.h"

namespace reprise::sqlite {
class Database;
}

namespace reprise::documents {

class DocumentDb;

/// A JSON object that a client has attached to a store or a file. It is kept as it came.
using Attributes = std::string;
using AttributeFilter = std::function<bool(const Attributes&)>;

/// What OpenAI's API calls a vector store: a named list of documents, to be searched together. Their passages
/// and vectors are those of the SearchIndex. Times are in Unix seconds.
struct VectorStore {
    std::string id;
    std::string name;
    std::string description;
    Attributes metadata = "{}";
    int64_t created_at = 0;
    int64_t last_active_at = 0;
    int64_t expiry_days = 0;  ///< After it was last active. Zero is never.

    // Of its files. They are not stored.
    int64_t file_count = 0;
    int64_t bytes = 0;

    [[nodiscard]] std::optional<int64_t> expires_at() const;
    [[nodiscard]] bool is_expired() const;
};

struct VectorStoreFile {
    std::string id;  ///< The document's.
    Attributes attributes = "{}";
    int64_t created_at = 0;
    int64_t bytes = 0;  ///< Of its text.
    std::string batch;  ///< The id of the batch that added it, if any.
};

/// A store's `vector_stores.db`. It is the user's data, and a change is durable when its call returns. Any
/// thread may call, and other processes may share the file. Every failure is an Error: a `not_found` one if
/// the tenant has no such store, file or batch.
class VectorStores {
public:
    /// `db` must outlive this. The first change creates the file.
    VectorStores(const std::filesystem::path& store, DocumentDb& db)
        : path_(store / "vector_stores.db"), db_(db) {}

    /// Creates the store with these files, or gives one that exists these settings and adds the files.
    void put(std::string_view tenant, const VectorStore& store, std::span<const VectorStoreFile> files = {});

    /// Has `edit` change the settings of a store, which then counts as active.
    void change(std::string_view tenant, std::string_view id, const std::function<void(VectorStore&)>& edit);

    VectorStore get(std::string_view tenant, std::string_view id);

    /// Oldest first, as files() is.
    std::vector<VectorStore> list(std::string_view tenant);

    /// The documents stay.
    void remove(std::string_view tenant, std::string_view id);

    /// Notes that the store is being used. Throws an `invalid` Error if it has expired.
    void activate(std::string_view tenant, std::string_view id);

    /// A file that the store has already takes the new attributes, and any new batch.
    void add_files(std::string_view tenant, std::string_view id, std::span<const VectorStoreFile> files);

    std::vector<VectorStoreFile> files(std::string_view tenant, std::string_view id);
    VectorStoreFile file(std::string_view tenant, std::string_view id, std::string_view file_id);
    void remove_file(std::string_view tenant, std::string_view id, std::string_view file_id);

    /// When the batch was made.
    int64_t batch_time(std::string_view tenant, std::string_view id, std::string_view batch);

    /// Takes a deleted document out of every store. One that was only replaced stays, with its new size.
    void forget(const Invalidation& invalidation);

private:
    enum class IfMissing : uint8_t { is_empty, create };

    [[nodiscard]] sqlite::Database open(IfMissing if_missing = IfMissing::is_empty) const;

    std::filesystem::path path_;
    DocumentDb& db_;
};

int64_t unix_seconds();

}  // namespace reprise::documents
