#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/document_span.h"
#include "base/sqlite.h"
#include "documents/document.h"
#include "documents/space_reserve.h"

namespace reprise::documents {

std::string hash_of(std::string_view text);

/// The latest version of a document, or of its deletion.
struct DocumentVersion {
    DocumentName name;
    int64_t version = 0;
    bool is_deleted = false;
    std::string tenant;  ///< Empty if this store never had the document. So is the id, once it is deleted.
    std::string id;

    /// The last version that this store and the remote both had. Zero if there was none: then whatever the
    /// remote has under this name is a different document.
    int64_t shared_version = 0;

    [[nodiscard]] bool is_private() const { return !is_deleted && shared_version == 0; }
};

/// A store's `documents.db`. A change is durable when its call returns. Any thread may call, and other
/// processes may share the file. Every failure is an Error. On a full disk, cached state is evicted to make
/// room for a change.
class DocumentDb {
public:
    /// The first change creates the file, or migrates it from an earlier schema. Throws, and leaves the file
    /// as it is, if it is damaged or its schema is not supported. `remote` is the address of the remote in
    /// use, or empty.
    explicit DocumentDb(const std::filesystem::path& store, std::string remote = "");

    enum class Parts : uint8_t { text, text_and_original };

    /// Does not check the text or the original against its hash.
    std::optional<Document> find(std::string_view tenant, std::string_view id, Parts parts = Parts::text);

    /// Sorted by id. The range's patterns are left to the caller.
    std::vector<DocumentInfo> list(std::string_view tenant, const DocumentRange& range = {});

    /// The id and version of each document, sorted by id. It is quicker than list().
    std::vector<std::pair<std::string, int64_t>> versions(std::string_view tenant);

    /// The tenants that have a document.
    std::vector<TenantTotals> tenants();

    /// The documents of all tenants that expire by this time, in Unix seconds.
    std::vector<ExpiredDocument> expired_by(int64_t time);

    /// Its version is zero if the id is unknown.
    DocumentVersion latest_version(std::string_view tenant, std::string_view id);
    std::map<DocumentName, DocumentVersion> latest_versions();

    /// Whether the document is shared with a remote other than the one in use.
    bool is_shared_elsewhere(const DocumentName& name);

    /// Only a deletion may use the SpaceReserve.
    enum class Purpose : uint8_t { change, deletion };

    /// Runs `work` in a transaction, with the write lock held. If the disk is full, it frees space and calls
    /// `work` again.
    void transact(const std::function<void()>& work, Purpose purpose = Purpose::change);

    // These two leave a document alone if an equal or higher version is known. They also record that the
    // remote has this version, if `is_shared` or `shared_version` says so.
    void store(std::string_view tenant, const Document& document);
    void tombstone(std::span<const DocumentVersion> deletions);

    /// Whether this store has had this version, and may have uploaded it to some remote.
    bool was_shared_as(const DocumentName& name, int64_t version);

    /// Records that the remote has exactly this version.
    void mark_shared(const DocumentName& name, int64_t version);

    /// Makes the document private to this store. Does nothing if `doc` is out of date.
    void unshare(const DocumentVersion& doc);

    /// Each deletion or replacement of a text gets the next serial number. This is the highest so far.
    int64_t last_serial();

    /// Each document's latest invalidation after `serial`, which is advanced past them. Twins are looked up
    /// now, and not as they were at the time of the change.
    std::vector<Invalidation> invalidations_after(int64_t& serial);

    /// Changes whenever another process has changed the file.
    int64_t revision();

    /// Changes whenever any process has, this one included.
    int64_t generation();

private:
    /// Calls `work` with the open database. If there is no file, it creates one if `creates`, and else does
    /// nothing.
    void use(bool creates, const std::function<void(sqlite::Database&)>& work,
             Purpose purpose = Purpose::change);
    void connect(bool writes);
    void remember_schema2_version(const DocumentVersion& known);
    void make_room(uint64_t bytes, Purpose purpose);
    [[noreturn]] void fail_damaged() const;
    [[nodiscard]] int64_t shared_version(const DocumentName& name);
    [[nodiscard]] DocumentInfo read_info(const sqlite::Query& row, std::string_view tenant);
    void record_invalidation(const DocumentName& name, std::string_view tenant, std::string_view id,
                             int64_t version);
    void store_file(std::string_view tenant, const Document& document);
    void find_twin(Invalidation& invalidation, std::string_view hash);

    std::filesystem::path path_;
    std::string remote_;
    SpaceReserve reserve_;
    std::recursive_mutex mutex_;
    std::unique_ptr<sqlite::Database> database_;
    int64_t generation_ = 0;
    int64_t counted_revision_ = 0;  ///< The last that `generation_` has counted.
    uint64_t largest_stored_ = 0;   ///< The largest document of the open transaction.
    bool is_view_ = false;          ///< See view_as_current_schema().
    bool is_in_transaction_ = false;
    bool is_damaged_ = false;
};

}  // namespace reprise::documents
