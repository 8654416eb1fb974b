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
#include "kv/snapshot.h"

namespace reprise::disk {

/// A record as the index knows it. Only the file can prove it right.
struct IndexRow {
    int64_t id = 0;
    int64_t above = 0;  ///< The row that has the token before this one's first; zero if none has.
    RecordHeader header;
    kv::Priority priority = kv::Priority::interval;  ///< Of a checkpoint.
    uint64_t payload_bytes = 0;

    /// What it takes from the budget: its file's blocks, and its share of the index.
    [[nodiscard]] uint64_t charge() const;
};

/// Whose records they are, and how their cells lie.
struct RecordOwner {
    Key root{};  ///< Stands for the model and the scope.
    std::string tenant;
    kv::PageLayout layout;
};

/// Says that a record holds part of a document, or the checkpoint at its end.
struct DocumentMark {
    int64_t record = 0;
    DocumentSpan span;  ///< Only its name, version, ends and whether it is stored.
    size_t reach = 0;   ///< The token before which the record stops being the document's.
};

struct DiskShare {
    uint64_t bytes = 0;
    uint64_t records = 0;
};

/// Which records exist, how they hang together, and when they were used. Processes share it; each thread
/// needs an object of its own. Changes need a transaction. Every call may throw sqlite::DatabaseError.
///
/// The records of all sequences form a radix tree that is never split: a sequence that parts from a
/// record in its middle starts a new one there. A record is found by its entry.
class Index {
public:
    /// What the constructor throws for a file of an earlier format, whose records are of no use.
    struct Outdated : std::exception {};

    /// Throws Error if the file is of a newer format. `timeout` is for others' locks.
    Index(const std::filesystem::path& path, std::chrono::milliseconds timeout, Env& env);

    /// Whether this object created the tables, so that no record on disk is accounted for.
    [[nodiscard]] bool is_new() const { return is_new_; }

    [[nodiscard]] sqlite::Transaction begin() { return sqlite::Transaction(database_); }

    /// Forgets the pages that it has read. They would hide damage from this object that others trip over.
    void refresh() { database_.script("PRAGMA shrink_memory"); }

    /// Lets this object write on a full disk. A kill in the middle of a commit may then damage the index.
    void keep_journal_in_memory() { database_.script("PRAGMA journal_mode = MEMORY"); }

    /// Reads all of it, and throws if it is damaged or its sums do not add up.
    void check_integrity();

    // Records

    std::optional<IndexRow> find(const Key& entry);
    std::optional<IndexRow> find(int64_t id);

    /// Whether the row is still there, as it was.
    bool has(const IndexRow& row);

    std::vector<IndexRow> rows_below(int64_t id);
    std::vector<IndexRow> checkpoints_below(int64_t id);

    /// A few hundred of the rows whose ids follow `after`, in order: the tenant's, or anyone's.
    std::vector<IndexRow> rows_after(int64_t after, const std::optional<TenantTag>& tenant = {});

    /// The tenant's rows that have lost the row above them to damage.
    std::vector<IndexRow> orphans(const TenantTag& tenant);

    /// The first keys of the tenant's sequences: one for each model, salt and set of adapters.
    std::vector<Key> roots(const TenantTag& tenant);

    /// The tokens of some record that goes on from token `begin` of row `id`.
    Tokens any_continuation(int64_t id, size_t begin);

    kv::PageLayout layout_of(int64_t id);

    int64_t insert(const RecordOwner& owner, const IndexRow& row);

    /// Gives a row the fewer tokens and bytes that `row` has.
    void shorten(const IndexRow& row);

    /// Its use passes to the row above. At most `remembered` evicted rows are kept.
    void remove(const IndexRow& row, size_t remembered);

    void attach(int64_t id, int64_t above);
    void touch(int64_t id, kv::Priority priority = kv::Priority::interval);

    // Eviction

    [[nodiscard]] uint64_t charged_bytes();
    std::map<std::string, DiskShare> shares_by_tenant();

    /// The leaf to evict next, other than `spared`: the least recently used, and a stored document's only if
    /// `documents_too` and there is no other.
    std::optional<IndexRow> stalest(int64_t spared, bool documents_too);

    /// Whether a stored document, or the cells of some sequence, depend on row `id`.
    bool is_needed(int64_t id);

    /// The pins under a root beyond the `kept` most recently used.
    std::vector<IndexRow> surplus_pins(const Key& root, size_t kept);

    /// The tokens that an evicted record had.
    Tokens find_evicted(const Key& entry);
    void forget_evicted(const std::optional<TenantTag>& tenant);

    // Documents

    void mark(const DocumentMark& mark);
    void unmark(const DocumentMark& mark);
    std::vector<DocumentMark> marks_on(int64_t id);

    /// The marks that `invalidation` covers, those of earlier tokens first.
    std::vector<DocumentMark> retired_marks(const Invalidation& invalidation);

    /// Remembers it for as long as a request about the old text may still run. False if it was known.
    bool retire(const Invalidation& invalidation);

    /// Whether the span's text was retired after its request had fetched it.
    bool is_retired(const DocumentSpan& span);

    // The rest

    /// Changes whenever records are lost other than to the budget.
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
