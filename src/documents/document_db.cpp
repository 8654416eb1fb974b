#include "documents/document_db.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/key.h"
#include "base/os/file.h"
#include "base/os/machine.h"
#include "base/strings.h"
#include "cache/disk/maintenance.h"
#include "cache/disk/weight_folder.h"
#include "documents/schema.h"
#include "documents/token_files.h"

namespace reprise::documents {
namespace {

namespace fs = std::filesystem;
using sqlite::Database;

// With a rollback journal, a backup needs only the one file. EXTRA also syncs the journal's removal, which is
// what commits a transaction.
constexpr const char* kSettings =
    "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA cell_size_check = ON;"
    "PRAGMA temp_store = MEMORY;";

/// A larger file would take too long to check at each start. Damage in it is found by the query that reads
/// it.
constexpr uint64_t kMaxCheckedBytes = 64 * kMiB;

/// Stands for an unknown remote's address: schema 2 did not record whether a store had one.
constexpr std::string_view kAnyRemote = "?";

constexpr const char* kInfoColumns =
    "id, octet_length(text), created_at, updated_at, hash, use, filename, purpose, source, version, "
    "file_hash, file_bytes, file_name, media_type, encoding, extractor, page_starts, unread_pages, "
    "expires_at";
constexpr int kInfoColumnCount = 19;
constexpr const char* kDocuments =
    "documents LEFT JOIN sources USING (tenant, id) LEFT JOIN files USING (tenant, id) "
    "LEFT JOIN expiries USING (tenant, id)";

static_assert(sizeof(size_t) == 8, "the lists of pages are stored as they lie in memory");

int64_t invalidated_version(Database& database, const DocumentName& name) {
    return database.integer("SELECT version FROM retirements WHERE name = ?", sqlite::blob_of(name));
}

}  // namespace

std::string hash_of(std::string_view text) {
    return to_hex(digest_of_text(text));
}

DocumentDb::DocumentDb(const fs::path& store, std::string remote)
    : path_(store / "documents.db"), remote_(std::move(remote)), reserve_(store / "reserve") {
    use(/*creates=*/false, [](Database& /*database*/) {});
}

void DocumentDb::use(bool creates, const std::function<void(Database&)>& work, Purpose purpose) {
    const std::scoped_lock lock(mutex_);
    if (creates && is_damaged_) fail_damaged();
    for (uint64_t room = kMiB;; room *= 2) {
        try {
            if (database_ && is_view_ && (creates || !is_viewable(*database_))) database_.reset();
            // A first change that fails on a full disk leaves an empty file, which counts as none.
            std::error_code absent;
            if (!database_ && (creates || (fs::file_size(path_, absent) > 0 && !absent))) connect(creates);
            if (database_) work(*database_);
            return;
        } catch (const sqlite::DatabaseError& failure) {
            using Cause = sqlite::DatabaseError::Cause;
            if (failure.cause() == Cause::damage || failure.cause() == Cause::schema_mismatch) {
                is_damaged_ = true;
                fail_damaged();
            }
            if (failure.cause() != Cause::full || is_in_transaction_) throw;
        }
        make_room(room, purpose);
    }
}

void DocumentDb::make_room(uint64_t bytes, Purpose purpose) {
    if (purpose == Purpose::deletion && reserve_.release()) return;
    if (disk::WeightFolder(path_.parent_path()).give_way(bytes)) return;
    if (disk::make_room_for(path_, path_.parent_path() / "cache", bytes)) return;
    if (TokenFiles(path_.parent_path()).clear(/*tenant=*/std::nullopt)) return;
    throw Error(
        ErrorKind::unavailable,
        fmt::format("{} is unchanged, as its disk is full and the cache has nothing left to give up: free "
                    "some space",
                    path_.string()));
}

void DocumentDb::fail_damaged() const {
    throw Error(ErrorKind::unavailable,
                fmt::format("{} is damaged, and was left as it is: restore it from a backup, or move it "
                            "away to start anew",
                            path_.string()));
}

void DocumentDb::connect(bool writes) {
    make_private_directory(path_.parent_path());
    auto database = std::make_unique<Database>(path_);
    database->script(kSettings);
    const uint64_t bytes = fs::file_size(path_);
    if (bytes <= kMaxCheckedBytes) database->check_integrity();
    if (bytes == 0) {
        // The file's parent folders must survive a power loss too.
        for (fs::path folder = fs::absolute(path_); folder.has_relative_path();)
            sync_directory(folder = folder.parent_path());
    }
    is_view_ = !writes && is_viewable(*database);
    is_view_ ? view_as_current_schema(*database) : prepare_schema(*database, path_);
    database_ = std::move(database);
    ++generation_;
}

int64_t DocumentDb::shared_version(const DocumentName& name) {
    return database_->integer("SELECT version FROM shared WHERE name = ? AND remote = ?",
                              sqlite::blob_of(name), remote_);
}

DocumentInfo DocumentDb::read_info(const sqlite::Query& row, std::string_view tenant) {
    DocumentInfo entry{.id = std::string(row.text(0)),
                       .bytes = row.integer(1),
                       .created_at = row.integer(2),
                       .updated_at = row.integer(3),
                       .hash = std::string(row.text(4)),
                       .metadata = {.use = std::string(row.text(5)),
                                    .filename = std::string(row.text(6)),
                                    .purpose = std::string(row.text(7)),
                                    .source = std::string(row.text(8)),
                                    .expires_at = row.integer(18)},
                       .version = row.integer(9)};
    entry.metadata.file = {.hash = std::string(row.text(10)),
                           .bytes = row.integer(11),
                           .name = std::string(row.text(12)),
                           .media_type = std::string(row.text(13)),
                           .encoding = std::string(row.text(14)),
                           .extractor = row.integer(15),
                           .page_starts = row.list<size_t>(16),
                           .unread_pages = row.list<size_t>(17)};
    if (!remote_.empty()) entry.is_shared = shared_version(name_of(tenant, entry.id)) > 0;
    return entry;
}

std::optional<Document> DocumentDb::find(std::string_view tenant, std::string_view id, Parts parts) {
    std::optional<Document> found;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query row =
            database.query(fmt::format("SELECT {}, text, {} FROM {} WHERE tenant = ? AND id = ?",
                                       kInfoColumns, parts == Parts::text ? "''" : "original", kDocuments),
                           tenant, id);
        if (!row.next()) return;
        const std::span<const std::byte> original = row.blob(kInfoColumnCount + 1);
        found = Document{.info = read_info(row, tenant),
                         .text = std::string(row.text(kInfoColumnCount)),
                         .original = {reinterpret_cast<const char*>(original.data()), original.size()}};
    });
    return found;
}

std::vector<DocumentInfo> DocumentDb::list(std::string_view tenant, const DocumentRange& range) {
    // Texts compare as bytes, and UTF-8 has no 0xFF, so this is past every id that has the prefix.
    const std::string end = range.prefix + '\xFF';
    const int64_t limit = range.limit ? static_cast<int64_t>(*range.limit) : -1;
    std::vector<DocumentInfo> entries;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query rows = database.query(
            fmt::format("SELECT {} FROM {} WHERE tenant = ?1 AND id >= max(?2, ?3) AND id != ?3 AND id < ?4 "
                        "ORDER BY id LIMIT ?5",
                        kInfoColumns, kDocuments),
            tenant, range.prefix, range.after, end, limit);
        while (rows.next()) entries.push_back(read_info(rows, tenant));
    });
    return entries;
}

std::vector<std::pair<std::string, int64_t>> DocumentDb::versions(std::string_view tenant) {
    std::vector<std::pair<std::string, int64_t>> found;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query rows =
            database.query("SELECT id, version FROM documents WHERE tenant = ? ORDER BY id", tenant);
        while (rows.next()) found.emplace_back(rows.text(0), rows.integer(1));
    });
    return found;
}

std::vector<TenantTotals> DocumentDb::tenants() {
    std::vector<TenantTotals> found;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query rows = database.query(
            "SELECT tenant, count(*), sum(octet_length(text)) FROM documents GROUP BY tenant ORDER BY "
            "tenant");
        while (rows.next())
            found.push_back(
                {.name = std::string(rows.text(0)), .documents = rows.integer(1), .bytes = rows.integer(2)});
    });
    return found;
}

std::vector<ExpiredDocument> DocumentDb::expired_by(int64_t time) {
    std::vector<ExpiredDocument> found;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query rows = database.query(
            "SELECT tenant, id, version FROM expiries JOIN documents USING (tenant, id) WHERE expires_at <= "
            "?",
            time);
        while (rows.next())
            found.emplace_back(std::string(rows.text(0)), std::string(rows.text(1)), rows.integer(2));
    });
    return found;
}

DocumentVersion DocumentDb::latest_version(std::string_view tenant, std::string_view id) {
    DocumentVersion made{.name = name_of(tenant, id), .is_deleted = true};
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query row =
            database.query("SELECT version FROM documents WHERE tenant = ? AND id = ?", tenant, id);
        made = row.next()
                   ? DocumentVersion{made.name, row.integer(0), false, std::string(tenant), std::string(id)}
                   : DocumentVersion{made.name, invalidated_version(database, made.name), true};
        made.shared_version = shared_version(made.name);
    });
    return made;
}

std::map<DocumentName, DocumentVersion> DocumentDb::latest_versions() {
    std::map<DocumentName, DocumentVersion> all;
    use(/*creates=*/false, [&](Database& database) {
        // One statement sees one state of the file. A replaced document is in both tables.
        sqlite::Query rows = database.query(
            "SELECT version, tenant, id, NULL FROM documents UNION ALL "
            "SELECT version, tenant, '', name FROM retirements");
        while (rows.next()) {
            const bool is_deleted = rows.text(2).empty();
            const DocumentName name =
                is_deleted ? rows.plain<DocumentName>(3) : name_of(rows.text(1), rows.text(2));
            all.try_emplace(name, name, rows.integer(0), is_deleted, std::string(rows.text(1)),
                            std::string(rows.text(2)), shared_version(name));
        }
    });
    return all;
}

bool DocumentDb::is_shared_elsewhere(const DocumentName& name) {
    int64_t remotes = 0;
    use(/*creates=*/false, [&](Database& database) {
        if (shared_version(name) > 0) return;
        remotes = database.integer("SELECT count(*) FROM shared WHERE name = ? AND remote != ?",
                                   sqlite::blob_of(name), kAnyRemote);
    });
    return remotes > 0;
}

void DocumentDb::transact(const std::function<void()>& work, Purpose purpose) {
    const auto in_transaction = [&](Database& database) {
        if (is_in_transaction_) {
            work();
            return;
        }
        sqlite::Transaction transaction(database);
        is_in_transaction_ = true;
        try {
            work();
        } catch (...) {
            is_in_transaction_ = false;
            throw;
        }
        is_in_transaction_ = false;
        transaction.commit();
        ++generation_;
        reserve_.grow_for(std::exchange(largest_stored_, 0));
    };
    use(/*creates=*/true, in_transaction, purpose);
}

/// Must be called before the old text is removed, since it copies that text's hash.
void DocumentDb::record_invalidation(const DocumentName& name, std::string_view tenant, std::string_view id,
                                     int64_t version) {
    database_->run(
        "REPLACE INTO retirements (name, tenant, version, hash) "
        "VALUES (?1, ?2, ?4, coalesce((SELECT hash FROM documents WHERE tenant = ?2 AND id = ?3), ''))",
        sqlite::blob_of(name), tenant, id, version);
}

/// A document from schema 2 may be in a remote, under the version that it had then. This records that version
/// before a change overwrites it.
void DocumentDb::remember_schema2_version(const DocumentVersion& known) {
    if (!known.is_private()) return;
    database_->run(
        "INSERT OR IGNORE INTO shared SELECT ?, ?, ? "
        "WHERE NOT EXISTS (SELECT 1 FROM sources WHERE tenant = ? AND id = ?)",
        sqlite::blob_of(known.name), kAnyRemote, known.version, known.tenant, known.id);
}

bool DocumentDb::was_shared_as(const DocumentName& name, int64_t version) {
    int64_t rows = 0;
    use(/*creates=*/false, [&](Database& database) {
        rows = database.integer("SELECT count(*) FROM shared WHERE name = ? AND version = ?",
                                sqlite::blob_of(name), version);
    });
    return rows > 0;
}

void DocumentDb::store(std::string_view tenant, const Document& document) {
    const DocumentInfo& entry = document.info;
    transact([&] {
        const DocumentVersion known = latest_version(tenant, entry.id);
        if (entry.is_shared == true) mark_shared(known.name, entry.version);
        if (known.version >= entry.version) {
            if (entry.is_shared != true || !known.is_deleted || known.shared_version > 0) return;
            // The local deletion was of a different, private document, and must not hide the remote's.
            database_->run("DELETE FROM retirements WHERE name = ?", sqlite::blob_of(known.name));
        }
        remember_schema2_version(known);
        // A new document is not shared just because a deleted one with its id was.
        if (known.is_deleted) {
            database_->run("DELETE FROM shared WHERE name = ? AND version = ?", sqlite::blob_of(known.name),
                           known.version);
        }
        if (database_->integer("SELECT hash != ? FROM documents WHERE tenant = ? AND id = ?", entry.hash,
                               tenant, entry.id) != 0) {
            record_invalidation(known.name, tenant, entry.id, entry.version);
        }
        database_->run("REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", tenant, entry.id,
                       entry.version, entry.created_at, entry.updated_at, entry.hash, entry.metadata.use,
                       entry.metadata.filename, entry.metadata.purpose, document.text);
        database_->run("REPLACE INTO sources VALUES (?, ?, ?)", tenant, entry.id, entry.metadata.source);
        store_file(tenant, document);
        database_->run("DELETE FROM expiries WHERE tenant = ? AND id = ?", tenant, entry.id);
        if (entry.metadata.expires_at != 0)
            database_->run("INSERT INTO expiries VALUES (?, ?, ?)", tenant, entry.id,
                           entry.metadata.expires_at);
        largest_stored_ =
            std::max<uint64_t>(largest_stored_, document.text.size() + document.original.size());
    });
}

void DocumentDb::store_file(std::string_view tenant, const Document& document) {
    const FileInfo& file = document.info.metadata.file;
    database_->run("DELETE FROM files WHERE tenant = ? AND id = ?", tenant, document.info.id);
    if (file.hash.empty()) return;
    database_->run("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", tenant, document.info.id,
                   file.hash, file.bytes, file.name, file.media_type, file.encoding, file.extractor,
                   std::as_bytes(std::span(file.page_starts)), std::as_bytes(std::span(file.unread_pages)),
                   std::as_bytes(std::span(document.original)));
}

void DocumentDb::tombstone(std::span<const DocumentVersion> deletions) {
    if (deletions.empty()) return;
    const auto tombstone_all = [&] {
        for (const auto& [name, version, is_deleted, tenant, id, shared] : deletions) {
            if (shared == version) mark_shared(name, version);
            if (version <=
                (id.empty() ? invalidated_version(*database_, name) : latest_version(tenant, id).version))
                continue;
            if (!id.empty()) remember_schema2_version(latest_version(tenant, id));
            record_invalidation(name, tenant, id, version);
            for (const char* table : {"documents", "sources", "files", "expiries"})
                database_->run(fmt::format("DELETE FROM {} WHERE tenant = ? AND id = ?", table), tenant, id);
        }
    };
    transact(tombstone_all, Purpose::deletion);
}

void DocumentDb::mark_shared(const DocumentName& name, int64_t version) {
    transact([&] {
        database_->run(
            "INSERT INTO shared VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET version = excluded.version WHERE version < excluded.version",
            sqlite::blob_of(name), remote_, version);
    });
}

void DocumentDb::unshare(const DocumentVersion& doc) {
    transact([&] {
        database_->run("DELETE FROM shared WHERE name = ? AND remote = ? AND version = ?",
                       sqlite::blob_of(doc.name), remote_, doc.shared_version);
    });
}

int64_t DocumentDb::last_serial() {
    int64_t serial = 0;
    use(/*creates=*/false,
        [&](Database& database) { serial = database.integer("SELECT max(serial) FROM retirements"); });
    return serial;
}

std::vector<Invalidation> DocumentDb::invalidations_after(int64_t& serial) {
    std::vector<Invalidation> found;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query rows = database.query(
            "SELECT serial, tenant, name, version, hash FROM retirements WHERE serial > ? ORDER BY serial",
            serial);
        while (rows.next()) {
            serial = rows.integer(0);
            if (rows.text(1).empty()) continue;
            found.push_back({.tenant = std::string(rows.text(1)),
                             .name = rows.plain<DocumentName>(2),
                             .version = rows.integer(3),
                             .observed_at = unix_nanoseconds()});
            find_twin(found.back(), rows.text(4));
        }
    });
    return found;
}

/// Sets `twin` if another document has the text with this hash, and otherwise `text`.
void DocumentDb::find_twin(Invalidation& invalidation, std::string_view hash) {
    const std::optional<Key> digest = from_hex<Key>(hash);
    if (!digest) return;
    sqlite::Query row = database_->query("SELECT id, version FROM documents WHERE tenant = ? AND hash = ?",
                                         invalidation.tenant, hash);
    if (!row.next()) {
        invalidation.text = name_of_text(invalidation.tenant, *digest);
        return;
    }
    const DocumentName name = name_of(invalidation.tenant, row.text(0));
    invalidation.twin = {.id = std::string(row.text(0)),
                         .name = name,
                         .version = row.integer(1),
                         .is_private = shared_version(name) == 0,
                         .digest = *digest,
                         .fetched_at = invalidation.observed_at};
}

int64_t DocumentDb::revision() {
    int64_t revision = 0;
    use(/*creates=*/false, [&](Database& database) { revision = database.integer("PRAGMA data_version"); });
    return revision;
}

int64_t DocumentDb::generation() {
    const std::scoped_lock lock(mutex_);
    if (const int64_t now = revision(); now != std::exchange(counted_revision_, now)) ++generation_;
    return generation_;
}

}  // namespace reprise::documents
