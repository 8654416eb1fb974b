#include "documents/search/vector_stores.h"

#include <fmt/format.h>

#include "base/os/file.h"
#include "base/sqlite.h"
#include "documents/document_db.h"

namespace reprise::documents {
namespace {

constexpr int64_t kVectorStoreSchema = 1;

constexpr const char* kVectorStoreTables = R"(
    CREATE TABLE stores (
        serial         INTEGER PRIMARY KEY,
        tenant         TEXT    NOT NULL,
        id             TEXT    NOT NULL,
        name           TEXT    NOT NULL,
        description    TEXT    NOT NULL,
        metadata       TEXT    NOT NULL,
        created_at     INTEGER NOT NULL,
        last_active_at INTEGER NOT NULL,
        expiry_days    INTEGER NOT NULL,
        UNIQUE (tenant, id)
    ) STRICT;

    CREATE TABLE files (
        serial     INTEGER PRIMARY KEY,
        store      INTEGER NOT NULL REFERENCES stores ON DELETE CASCADE,
        id         TEXT    NOT NULL,
        hashed_id  BLOB    NOT NULL,
        attributes TEXT    NOT NULL,
        created_at INTEGER NOT NULL,
        bytes      INTEGER NOT NULL,
        batch      TEXT    NOT NULL,
        UNIQUE (store, id)
    ) STRICT;
    CREATE INDEX files_by_document ON files (hashed_id);

    CREATE TABLE batches (
        store      INTEGER NOT NULL REFERENCES stores ON DELETE CASCADE,
        id         TEXT    NOT NULL,
        created_at INTEGER NOT NULL,
        PRIMARY KEY (store, id)
    ) STRICT, WITHOUT ROWID;
)";

constexpr std::string_view kSelectStores =
    "SELECT stores.id, name, description, metadata, stores.created_at, last_active_at, expiry_days, "
    "count(files.id), sum(bytes) FROM stores LEFT JOIN files ON store = stores.serial WHERE tenant = ? {} "
    "GROUP BY stores.serial ORDER BY stores.serial";

constexpr std::string_view kSelectFiles =
    "SELECT id, attributes, created_at, bytes, batch FROM files WHERE store = ? {} ORDER BY serial";

/// So that not every search has to wait for the disk.
constexpr int64_t kActivitySeconds = 60;

[[noreturn]] void fail_no_store(std::string_view id) {
    throw Error(ErrorKind::not_found,
                fmt::format("there is no vector store \"{}\": GET /v1/vector_stores lists them", id));
}

int64_t store_serial(sqlite::Database& database, std::string_view tenant, std::string_view id) {
    const int64_t serial =
        database.integer("SELECT serial FROM stores WHERE tenant = ? AND id = ?", tenant, id);
    if (serial == 0) fail_no_store(id);
    return serial;
}

VectorStore read_store_row(const sqlite::Query& row) {
    return {.id = std::string(row.text(0)),
            .name = std::string(row.text(1)),
            .description = std::string(row.text(2)),
            .metadata = std::string(row.text(3)),
            .created_at = row.integer(4),
            .last_active_at = row.integer(5),
            .expiry_days = row.integer(6),
            .file_count = row.integer(7),
            .bytes = row.integer(8)};
}

VectorStore find_store_row(sqlite::Database& database, std::string_view tenant, std::string_view id) {
    sqlite::Query row = database.query(fmt::format(kSelectStores, "AND stores.id = ?"), tenant, id);
    if (!row.next()) fail_no_store(id);
    return read_store_row(row);
}

void write_store_row(sqlite::Database& database, std::string_view tenant, const VectorStore& store) {
    database.run(
        "INSERT INTO stores VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE SET "
        "name = ?3, description = ?4, metadata = ?5, last_active_at = ?7, expiry_days = ?8",
        tenant, store.id, store.name, store.description, store.metadata, store.created_at,
        store.last_active_at, store.expiry_days);
}

VectorStoreFile read_file_row(const sqlite::Query& row) {
    return {.id = std::string(row.text(0)),
            .attributes = std::string(row.text(1)),
            .created_at = row.integer(2),
            .bytes = row.integer(3),
            .batch = std::string(row.text(4))};
}

void insert_files(sqlite::Database& database, std::string_view tenant, std::string_view id,
                  std::span<const VectorStoreFile> files) {
    const int64_t store = store_serial(database, tenant, id);
    for (const VectorStoreFile& file : files) {
        database.run(
            "INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
            "attributes = excluded.attributes, bytes = excluded.bytes, "
            "batch = iif(excluded.batch = '', batch, excluded.batch)",
            store, file.id, sqlite::blob_of(name_of(tenant, file.id)), file.attributes, file.created_at,
            file.bytes, file.batch);
        if (!file.batch.empty())
            database.run("INSERT OR IGNORE INTO batches VALUES (?, ?, ?)", store, file.batch,
                         file.created_at);
    }
}

}  // namespace

int64_t unix_seconds() {
    return std::chrono::floor<std::chrono::seconds>(std::chrono::nanoseconds(unix_nanoseconds())).count();
}

std::optional<int64_t> VectorStore::expires_at() const {
    if (expiry_days == 0) return std::nullopt;
    return last_active_at + std::chrono::seconds(std::chrono::days(expiry_days)).count();
}

bool VectorStore::is_expired() const {
    return expires_at().value_or(INT64_MAX) <= unix_seconds();
}

/// Until there is a file, an empty database in memory stands for it.
sqlite::Database VectorStores::open(IfMissing if_missing) const {
    const bool is_on_disk = if_missing == IfMissing::create || Env::system().stat(path_);
    if (if_missing == IfMissing::create) make_private_directory(path_.parent_path());
    sqlite::Database database(is_on_disk ? path_ : sqlite::kInMemory);
    database.script("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;");
    const auto schema = [&] { return database.integer("PRAGMA user_version"); };
    if (schema() == 0) {
        sqlite::Transaction transaction(database);
        if (schema() == 0)  // Another process may have been first.
            database.script(
                fmt::format("{} PRAGMA user_version = {};", kVectorStoreTables, kVectorStoreSchema).c_str());
        transaction.commit();
    }
    if (schema() > kVectorStoreSchema) {
        throw Error(ErrorKind::unsupported,
                    fmt::format("{} was written by a newer Reprise: upgrade, or choose another --store",
                                path_.string()));
    }
    return database;
}

void VectorStores::put(std::string_view tenant, const VectorStore& store,
                       std::span<const VectorStoreFile> files) {
    sqlite::Database database = open(IfMissing::create);
    sqlite::Transaction transaction(database);
    write_store_row(database, tenant, store);
    insert_files(database, tenant, store.id, files);
    transaction.commit();
}

void VectorStores::change(std::string_view tenant, std::string_view id,
                          const std::function<void(VectorStore&)>& edit) {
    sqlite::Database database = open();
    sqlite::Transaction transaction(database);
    VectorStore store = find_store_row(database, tenant, id);
    edit(store);
    store.last_active_at = unix_seconds();
    write_store_row(database, tenant, store);
    transaction.commit();
}

VectorStore VectorStores::get(std::string_view tenant, std::string_view id) {
    sqlite::Database database = open();
    return find_store_row(database, tenant, id);
}

std::vector<VectorStore> VectorStores::list(std::string_view tenant) {
    sqlite::Database database = open();
    std::vector<VectorStore> stores;
    for (sqlite::Query rows = database.query(fmt::format(kSelectStores, ""), tenant); rows.next();)
        stores.push_back(read_store_row(rows));
    return stores;
}

void VectorStores::remove(std::string_view tenant, std::string_view id) {
    sqlite::Database database = open();
    database.run("DELETE FROM stores WHERE tenant = ? AND id = ?", tenant, id);
    if (database.integer("SELECT changes()") == 0) fail_no_store(id);
}

void VectorStores::activate(std::string_view tenant, std::string_view id) {
    const VectorStore store = get(tenant, id);
    if (store.is_expired()) {
        throw Error(ErrorKind::invalid,
                    fmt::format("the vector store \"{}\" has expired: give it a new `expires_after`", id));
    }
    if (unix_seconds() - store.last_active_at >= kActivitySeconds)
        change(tenant, id, [](VectorStore& /*store*/) {});
}

void VectorStores::add_files(std::string_view tenant, std::string_view id,
                             std::span<const VectorStoreFile> files) {
    sqlite::Database database = open();
    sqlite::Transaction transaction(database);
    insert_files(database, tenant, id, files);
    transaction.commit();
}

std::vector<VectorStoreFile> VectorStores::files(std::string_view tenant, std::string_view id) {
    sqlite::Database database = open();
    std::vector<VectorStoreFile> found;
    sqlite::Query rows = database.query(fmt::format(kSelectFiles, ""), store_serial(database, tenant, id));
    while (rows.next()) found.push_back(read_file_row(rows));
    return found;
}

VectorStoreFile VectorStores::file(std::string_view tenant, std::string_view id, std::string_view file_id) {
    sqlite::Database database = open();
    sqlite::Query row =
        database.query(fmt::format(kSelectFiles, "AND id = ?"), store_serial(database, tenant, id), file_id);
    if (row.next()) return read_file_row(row);
    throw Error(ErrorKind::not_found, fmt::format(R"(the vector store "{}" has no file "{}")", id, file_id));
}

void VectorStores::remove_file(std::string_view tenant, std::string_view id, std::string_view file_id) {
    const VectorStoreFile present = file(tenant, id, file_id);
    sqlite::Database database = open();
    database.run(
        "DELETE FROM files WHERE id = ? AND store = (SELECT serial FROM stores WHERE tenant = ? AND id = ?)",
        present.id, tenant, id);
}

int64_t VectorStores::batch_time(std::string_view tenant, std::string_view id, std::string_view batch) {
    sqlite::Database database = open();
    sqlite::Query row = database.query("SELECT created_at FROM batches WHERE store = ? AND id = ?",
                                       store_serial(database, tenant, id), batch);
    if (row.next()) return row.integer(0);
    throw Error(ErrorKind::not_found, fmt::format(R"(the vector store "{}" has no batch "{}")", id, batch));
}

void VectorStores::forget(const Invalidation& invalidation) {
    if (!Env::system().stat(path_)) return;
    sqlite::Database database = open();
    const std::span<const std::byte> name = sqlite::blob_of(invalidation.name);
    std::string id;
    if (sqlite::Query row = database.query("SELECT id FROM files WHERE hashed_id = ?", name); row.next())
        id = row.text(0);
    if (id.empty()) return;
    const std::vector<DocumentInfo> next = db_.list(invalidation.tenant, {.prefix = id, .limit = 1});
    if (!next.empty() && next.front().id == id) {
        database.run("UPDATE files SET bytes = ? WHERE hashed_id = ?", next.front().bytes, name);
    } else {
        database.run("DELETE FROM files WHERE hashed_id = ?", name);
    }
}

}  // namespace reprise::documents
