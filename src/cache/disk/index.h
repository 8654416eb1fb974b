#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/document_span.h"
#include "base/os/file.h"
#include "base/sqlite.h"
#include "cache/disk/record.h"
#include "cache/eviction_policy.h"
#include "kv/snapshot.h"

namespace reprise::disk {

/// A record's row in the index. It is only a hint: what is restored is checked against the file.
struct IndexRow {
    int64_t id = 0;
    int64_t above = 0;  ///< Its parent in the tree: the row with the preceding token, or zero.
    RecordHeader header;
    kv::Priority priority = kv::Priority::interval;  ///< Only for checkpoints.
    uint64_t payload_bytes = 0;
    size_t marks = 0;

    /// The bytes that it counts against the budget: its file's blocks, its row and its marks.
    [[nodiscard]] uint64_t charge() const;
};

/// A model's key, shortened to a number that is not negative.
using ModelId = int64_t;
ModelId id_of_model(const Key& model);

/// The owner of a record, and the layout of its KV cells.
struct RecordOwner {
    ModelId model = 0;
    Key root{};  ///< Identifies the model and the scope.
    std::string tenant;
    kv::PageLayout layout;
};

/// Notes that a record holds part of a document, or the checkpoint at its end.
struct DocumentMark {
    int64_t record = 0;
    DocumentSpan span;  ///< Only its name, version, begin, end and is_stored are kept.
    size_t reach = 0;   ///< The end of the record's tokens that belong to the document.
};

/// A row without children, which can be evicted.
struct Leaf {
    int64_t id = 0;
    ModelId model = 0;
    cache::Role role = cache::Role::conversation;
    uint64_t used = 0;
};

struct DiskShare {
    uint64_t bytes = 0;
    uint64_t records = 0;
};

/// The SQLite database of which records exist, how they form a tree, and when each was last used. Processes
/// share it, and each thread needs its own object. Changes need a transaction. Every call may throw
/// sqlite::DatabaseError.
///
/// The records of all sequences form a radix tree whose nodes are never split: a sequence that diverges in
/// the middle of a record starts a child record at that token. Records are looked up by
/// RecordHeader::entry().
class Index {
public:
    /// Thrown by the constructor for an index of an older format, whose records cannot be used.
    struct Outdated : std::exception {};

    /// Throws Error if the index has a newer format. `timeout` is for other connections' locks.
    Index(const std::filesystem::path& path, std::chrono::milliseconds timeout, Env& env);

    /// Whether this object created the tables, in which case no record file has a row.
    [[nodiscard]] bool is_new() const { return is_new_; }

    [[nodiscard]] bool opened_read_only() const { return database_.opened_read_only(); }

    [[nodiscard]] sqlite::Transaction begin() { return sqlite::Transaction(database_); }

    /// Drops SQLite's page cache, which would hide from this connection damage that others run into.
    void refresh() { database_.script("PRAGMA shrink_memory"); }

    /// Lets this object write on a full disk. A kill in the middle of a commit may then damage the index.
    void keep_journal_in_memory() { database_.script("PRAGMA journal_mode = MEMORY"); }

    /// Reads the whole index, and throws if it is corrupt or its totals are wrong.
    void check_integrity();

    // Records

    std::optional<IndexRow> find(const Key& entry);
    std::optional<IndexRow> find(int64_t id);

    /// Whether the row still exists, with the same header.
    bool has(const IndexRow& row);

    std::vector<IndexRow> children_of(int64_t id);
    std::vector<IndexRow> child_checkpoints_of(int64_t id);

    /// The next few hundred rows by id after `after`, for paging through all rows or those of one tenant.
    std::vector<IndexRow> rows_after(int64_t after, const std::optional<TenantTag>& tenant = {});

    /// The same for the rows of one model.
    std::vector<IndexRow> rows_of_model_after(int64_t after, ModelId model);

    /// The tenant's rows whose parent was lost to damage.
    std::vector<IndexRow> orphans(const TenantTag& tenant);

    /// The root keys of the tenant's sequences: one for each model, salt and set of adapters.
    std::vector<Key> roots(const TenantTag& tenant);

    /// The tokens of any one child of row `id` that starts at position `begin`.
    Tokens any_continuation(int64_t id, size_t begin);

    kv::PageLayout layout_of(int64_t id);

    /// The row's role becomes `document` only by way of a mark.
    int64_t insert(const RecordOwner& owner, const IndexRow& row, cache::Role role);

    /// Updates a row after its record was truncated to what `row` describes.
    void shorten(const IndexRow& row);

    /// Deletes a row. Its parent inherits its last use. If `remembered` is not zero, its tokens join a list
    /// of at most that many evicted records, which is used to explain misses.
    void remove(const IndexRow& row, size_t remembered);

    void attach(int64_t id, int64_t above);
    void touch(int64_t id, kv::Priority priority = kv::Priority::interval);

    // Eviction

    [[nodiscard]] uint64_t charged_bytes();
    std::map<std::string, DiskShare> shares_by_tenant();

    /// The bytes of one tenant or of all. It reads every row.
    std::map<ModelId, uint64_t> bytes_by_model(const std::optional<TenantTag>& tenant);

    /// The part of charged_bytes() that stored documents take.
    [[nodiscard]] uint64_t document_bytes();

    /// The least recently used leaf of each model and role, leaving out `spared`.
    std::vector<Leaf> oldest_leaves(int64_t spared);

    /// See cache::OldestLeaves. Adding and touching rows advances it.
    [[nodiscard]] uint64_t clock();
    void advance_clock(uint64_t bytes);

    /// The budget that a user last chose for the folder. Zero if there is none.
    [[nodiscard]] uint64_t chosen_budget();
    void choose_budget(uint64_t bytes);

    /// Whether row `id` belongs to a stored document, or has a child with KV cells.
    bool is_needed(int64_t id);

    /// The pinned checkpoints under a root, except for the `kept` most recently used.
    std::vector<IndexRow> surplus_pins(const Key& root, size_t kept);

    /// The tokens of a recently evicted record. Empty if it is not remembered.
    Tokens find_evicted(const Key& entry);
    void forget_evicted(const std::optional<TenantTag>& tenant);

    // Documents

    void mark(const DocumentMark& mark);
    void unmark(const DocumentMark& mark);
    std::vector<DocumentMark> marks_on(int64_t id);

    /// Removes the span's marks from row `id`, if it holds no more of the document than first tokens that
    /// another sequence has too, and no child has the mark. Returns whether there were any.
    bool unmark_coincidence(int64_t id, const DocumentSpan& span);

    /// Makes follow-ups of the conversations that leave row `id` after `position`.
    void mark_follow_ups(int64_t id, size_t position);

    /// The marks that `invalidation` covers, in order of position.
    std::vector<DocumentMark> invalidated_marks(const Invalidation& invalidation);

    /// Remembers an invalidation, so that requests still running with the old text cannot cache it again.
    /// Returns false if it was already known.
    bool add_invalidation(const Invalidation& invalidation);

    /// Whether the span's text was invalidated after its request had fetched it.
    bool is_invalidated(const DocumentSpan& span);

    // Bookkeeping

    /// Changes whenever records are lost for any reason other than eviction.
    int64_t epoch();
    void begin_epoch();

    /// The id of the last system boot after which the index was checked. Empty in a new index.
    std::string checked_boot();
    void set_checked_boot(std::string_view boot);

    /// The digest remembered for a file with this stamp.
    std::optional<Key> find_digest(const File::Stamp& stamp);
    void remember_digest(const File::Stamp& stamp, const Key& digest);

private:
    template <class... Args>
    std::vector<IndexRow> rows(const std::string& condition, const Args&... args);
    template <class... Args>
    std::vector<DocumentMark> marks(const std::string& condition, const Args&... args);

    sqlite::Database database_;
    bool is_new_ = false;
};

}  // namespace reprise::disk
