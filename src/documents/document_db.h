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

namespace reprise::documents {

/// A file that only holds disk space. Deleting a document takes a journal as large as its text, and this
/// makes room for that on a disk that is full. No call fails: without the space, there is just less reserve.
class SpaceReserve {
public:
    explicit SpaceReserve(std::filesystem::path path) : path_(std::move(path)) {}

    /// Grows until it would do for a text of `bytes`.
    void cover(uint64_t bytes);

    /// Gives the space up until the next cover(). False if it held none.
    bool release();

private:
    std::filesystem::path path_;
    uint64_t wanted_ = 0;
};

std::string hash_of(std::string_view text);

/// The latest version of a document, or of its deletion.
struct DocumentVersion {
    DocumentName name;
    int64_t version = 0;
    bool is_deleted = false;
    std::string tenant;  ///< Empty if this store never had the document. So is the id, once it is deleted.
    std::string id;

    /// The last version that this store and the remote both had. Zero if there was none, so that whatever the
    /// remote has under this name is another document.
    int64_t shared_version = 0;

    [[nodiscard]] bool is_private() const { return !is_deleted && shared_version == 0; }
};

/// A store's `documents.db`. A change is on the disk when its call returns. Any thread may call, and other
/// processes may share the file. Every failure is an Error. On a full disk, the cache gives way to a change.
class DocumentDb {
public:
    /// A file of an earlier schema is migrated by the first change. Throws if the file is damaged or of a
    /// newer one, and leaves it as it is. If there is none it is made by the first change. `remote` is the
    /// address of the remote in use, or empty.
    explicit DocumentDb(const std::filesystem::path& store, std::string remote = "");

    /// Does not check the text against its hash.
    std::optional<Document> find(std::string_view tenant, std::string_view id);

    /// In order of id.
    std::vector<DocumentInfo> list(std::string_view tenant);

    /// Those who have a document.
    std::vector<TenantTotals> tenants();

    /// Of version zero if nothing is known of the id.
    DocumentVersion stamp(std::string_view tenant, std::string_view id);
    std::map<DocumentName, DocumentVersion> stamps();

    /// Whether the document is shared with a remote other than the one in use.
    bool is_shared_elsewhere(const DocumentName& name);

    /// Only a deletion may take the room that is kept for one.
    enum class Purpose : uint8_t { change, deletion };

    /// Calls `work`, and keeps all or none of its changes. Nobody else changes the file meanwhile. On a full
    /// disk `work` is called again.
    void transact(const std::function<void()>& work, Purpose purpose = Purpose::change);

    // These two change no document where a version as high is known. They note that the remote has this one
    // if the entry's `is_shared`, or the stamp's `shared_version`, says so.
    void store(std::string_view tenant, const Document& document);
    void tombstone(std::span<const DocumentVersion> deletions);

    /// Whether this version is one that the store has had, and that it may have given to a remote.
    bool has_had(const DocumentName& name, int64_t version);

    /// Notes that the remote has this very version.
    void note_shared(const DocumentName& name, int64_t version);

    /// Makes what is known under the name this store's own. Does nothing if `stamp` is out of date.
    void unshare(const DocumentVersion& stamp);

    /// Each deletion or replacement of a text that was here has the next serial number.
    int64_t last_serial();

    /// The latest for each document, of those after `serial`, which is moved past them. Twins are as of now.
    std::vector<Invalidation> invalidations_after(int64_t& serial);

    /// Changes whenever another process has changed the file.
    int64_t revision();

private:
    /// Calls `work` with the database, if there is one or it `creates` one.
    void use(bool creates, const std::function<void(sqlite::Database&)>& work,
             Purpose purpose = Purpose::change);
    void connect(bool writes);
    void keep_earlier_version(const DocumentVersion& known);
    void make_room(uint64_t bytes, Purpose purpose);
    [[noreturn]] void fail_damaged() const;
    [[nodiscard]] int64_t shared_version(const DocumentName& name);
    [[nodiscard]] DocumentInfo entry_in(const sqlite::Query& row, std::string_view tenant);
    void retire(const DocumentName& name, std::string_view tenant, std::string_view id, int64_t version);
    void find_heir(Invalidation& invalidation, std::string_view hash);

    std::filesystem::path path_;
    std::string remote_;
    SpaceReserve reserve_;
    std::recursive_mutex mutex_;
    std::unique_ptr<sqlite::Database> database_;
    uint64_t largest_stored_ = 0;  ///< Of the texts of the open transaction.
    bool is_view_ = false;         ///< See view_as_present().
    bool is_in_transaction_ = false;
    bool is_damaged_ = false;
};

}  // namespace reprise::documents
