#include "documents/library.h"

#include <algorithm>
#include <format>

#include "core/error.h"
#include "core/file.h"
#include "core/key.h"
#include "core/utf8.h"

namespace reprise::documents {
namespace {

constexpr int64_t kSchemaVersion = 1;

// The text comes last, so that a listing does not walk through its pages.
constexpr const char* kSchema = R"(
    CREATE TABLE documents (
        tenant     TEXT    NOT NULL,
        id         TEXT    NOT NULL,
        created_at INTEGER NOT NULL,
        updated_at INTEGER NOT NULL,
        hash       TEXT    NOT NULL,
        use        TEXT    NOT NULL,
        filename   TEXT    NOT NULL,
        purpose    TEXT    NOT NULL,
        text       TEXT    NOT NULL,
        PRIMARY KEY (tenant, id)
    ) STRICT;
)";

// With a rollback journal, the one file is all that a backup needs. EXTRA also syncs the journal's removal,
// which is the commit.
constexpr const char* kSettings = "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON;";

void prepare_schema(sqlite::Database& database, const std::filesystem::path& path) {
    if (database.integer("PRAGMA user_version") == 0) {
        sqlite::Transaction transaction(database);
        if (database.integer("PRAGMA user_version") == 0) {  // Another process may have come first.
            database.script(std::format("{} PRAGMA user_version = {};", kSchema, kSchemaVersion).c_str());
        }
        transaction.commit();
    }
    if (const int64_t version = database.integer("PRAGMA user_version"); version > kSchemaVersion) {
        throw Error(Fault::unsupported,
                    std::format("{} was written by a newer Reprise (schema {}; this one reads "
                                "{}): upgrade, or choose another --store",
                                path.string(), version, kSchemaVersion));
    }
}

constexpr const char* kEntry = "id, octet_length(text), created_at, updated_at, hash, use, filename, purpose";

Entry entry_in(const sqlite::Query& row) {
    return {.id = std::string(row.text(0)),
            .bytes = row.integer(1),
            .created_at = row.integer(2),
            .updated_at = row.integer(3),
            .hash = std::string(row.text(4)),
            .details = {.use = std::string(row.text(5)),
                        .filename = std::string(row.text(6)),
                        .purpose = std::string(row.text(7))}};
}

[[noreturn]] void fail_unknown(std::string_view id) {
    throw Error(
        Fault::not_found,
        std::format("there is no document \"{}\": GET /v1/documents lists those that are stored", id));
}

}  // namespace

void require_valid_id(std::string_view id) {
    const bool has_control =
        std::ranges::any_of(id, [](char byte) { return static_cast<uint8_t>(byte) < ' ' || byte == '\x7F'; });
    if (id.empty() || id.size() > 255 || has_control || !utf8::is_valid(id)) {
        throw Error(Fault::invalid,
                    "a document's id must be 1 to 255 bytes of UTF-8 with no control character");
    }
}

Library::Library(const std::filesystem::path& store) : path_(store / "documents.db") {
    connect_if_present();
}

Library::Stored Library::put(std::string_view tenant, std::string_view id, std::string_view text,
                             const Details& details, const Condition& condition) {
    require_valid_id(id);
    const std::scoped_lock lock(mutex_);
    connect();
    sqlite::Transaction transaction(*database_);
    const std::optional<Document> earlier = find(tenant, id);
    if (condition) condition(earlier ? &earlier->entry : nullptr);
    const bool is_same = earlier && earlier->text == text;
    if (is_same && earlier->entry.details == details) return {.entry = earlier->entry};

    const int64_t now = database_->integer("SELECT unixepoch()");
    const Entry entry{.id = std::string(id),
                      .bytes = std::ssize(text),
                      .created_at = earlier ? earlier->entry.created_at : now,
                      .updated_at = is_same ? earlier->entry.updated_at : now,
                      .hash = to_hex(Hasher().bytes(std::as_bytes(std::span(text))).finish()),
                      .details = details};
    database_->run("REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", tenant, id, entry.created_at,
                   entry.updated_at, entry.hash, details.use, details.filename, details.purpose, text);
    transaction.commit();
    if (is_same) return {.entry = entry};
    return {.entry = entry, .change = earlier ? Change::replaced : Change::added};
}

Document Library::get(std::string_view tenant, std::string_view id) {
    const std::scoped_lock lock(mutex_);
    std::optional<Document> found = connect_if_present() ? find(tenant, id) : std::nullopt;
    if (!found) fail_unknown(id);
    return *std::move(found);
}

void Library::remove(std::string_view tenant, std::string_view id, const Condition& condition) {
    const std::scoped_lock lock(mutex_);
    if (!connect_if_present()) fail_unknown(id);
    sqlite::Transaction transaction(*database_);
    const std::optional<Document> present = find(tenant, id);
    if (!present) fail_unknown(id);
    if (condition) condition(&present->entry);
    database_->run("DELETE FROM documents WHERE tenant = ? AND id = ?", tenant, id);
    transaction.commit();
}

std::vector<Entry> Library::list(std::string_view tenant) {
    const std::scoped_lock lock(mutex_);
    if (!connect_if_present()) return {};
    std::vector<Entry> entries;
    sqlite::Query rows = database_->query(
        std::format("SELECT {} FROM documents WHERE tenant = ? ORDER BY id", kEntry), tenant);
    while (rows.next()) entries.push_back(entry_in(rows));
    return entries;
}

std::vector<std::string> Library::tenants() {
    const std::scoped_lock lock(mutex_);
    if (!connect_if_present()) return {};
    std::vector<std::string> names;
    for (sqlite::Query rows = database_->query("SELECT DISTINCT tenant FROM documents"); rows.next();)
        names.emplace_back(rows.text(0));
    return names;
}

void Library::connect() {
    if (database_) return;
    make_private_directory(path_.parent_path());
    try {
        auto database = std::make_unique<sqlite::Database>(path_);
        database->script(kSettings);
        prepare_schema(*database, path_);
        database_ = std::move(database);
    } catch (const sqlite::Failure& failure) {
        if (!failure.damaged()) throw;
        throw Error(
            Fault::unavailable,
            std::format("{}: restore it from a backup, or move it away to start anew", failure.what()));
    }
}

// An empty file is what a first put() leaves on a full disk.
bool Library::connect_if_present() {
    std::error_code absent;
    if (!database_ && std::filesystem::file_size(path_, absent) > 0 && !absent) connect();
    return database_ != nullptr;
}

std::optional<Document> Library::find(std::string_view tenant, std::string_view id) {
    sqlite::Query row = database_->query(
        std::format("SELECT {}, text FROM documents WHERE tenant = ? AND id = ?", kEntry), tenant, id);
    if (!row.next()) return std::nullopt;
    return Document{.entry = entry_in(row), .text = std::string(row.text(8))};
}

}  // namespace reprise::documents
