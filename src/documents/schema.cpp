#include "documents/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace reprise::documents {
namespace {

/// The schema of the first release.
constexpr uint32_t kOldestSchema = 2;

// The first step creates the oldest schema, and each further one migrates to the next. A new file takes them
// all. Never change a step: add another. The text comes last in its row, so that a listing does not walk
// through its pages.
constexpr std::array kSteps{
    R"(
    CREATE TABLE documents (
        tenant     TEXT    NOT NULL,
        id         TEXT    NOT NULL,
        version    INTEGER NOT NULL,
        created_at INTEGER NOT NULL,
        updated_at INTEGER NOT NULL,
        hash       TEXT    NOT NULL,
        use        TEXT    NOT NULL,
        filename   TEXT    NOT NULL,
        purpose    TEXT    NOT NULL,
        text       TEXT    NOT NULL,
        PRIMARY KEY (tenant, id)
    ) STRICT;

    CREATE TABLE retirements (
        serial  INTEGER PRIMARY KEY AUTOINCREMENT,
        name    BLOB    NOT NULL UNIQUE,
        tenant  TEXT    NOT NULL,
        version INTEGER NOT NULL
    ) STRICT;
    )",
    // Sources have a table of their own so that this step copies no text, and needs next to no room.
    R"(
    CREATE TABLE sources (
        tenant TEXT NOT NULL,
        id     TEXT NOT NULL,
        source TEXT NOT NULL,
        PRIMARY KEY (tenant, id)
    ) STRICT, WITHOUT ROWID;

    CREATE TABLE shared (
        name    BLOB    NOT NULL,
        remote  TEXT    NOT NULL,
        version INTEGER NOT NULL,
        PRIMARY KEY (name, remote)
    ) STRICT, WITHOUT ROWID;

    CREATE INDEX documents_by_hash ON documents (tenant, hash);
    ALTER TABLE retirements ADD COLUMN hash TEXT NOT NULL DEFAULT '';
    )",
    // The lists of pages are arrays of 64-bit numbers. An original that is the text itself is left empty.
    R"(
    CREATE TABLE files (
        tenant       TEXT    NOT NULL,
        id           TEXT    NOT NULL,
        file_hash    TEXT    NOT NULL,
        file_bytes   INTEGER NOT NULL,
        file_name    TEXT    NOT NULL,
        media_type   TEXT    NOT NULL,
        encoding     TEXT    NOT NULL,
        extractor    INTEGER NOT NULL,
        page_starts  BLOB    NOT NULL,
        unread_pages BLOB    NOT NULL,
        original     BLOB    NOT NULL,
        PRIMARY KEY (tenant, id)
    ) STRICT;
    )",
    R"(
    CREATE TABLE expiries (
        tenant     TEXT    NOT NULL,
        id         TEXT    NOT NULL,
        expires_at INTEGER NOT NULL,
        PRIMARY KEY (tenant, id)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX expiries_by_time ON expiries (expires_at);
    )",
};

constexpr uint32_t kCurrentSchema = kOldestSchema + kSteps.size() - 1;

}  // namespace

bool is_viewable(sqlite::Database& database) {
    return database.integer("PRAGMA user_version") == 2;
}

void view_as_current_schema(sqlite::Database& database) {
    database.script(R"(
        CREATE TEMP TABLE sources (tenant, id, source);
        CREATE TEMP TABLE shared (name, remote, version);
        CREATE TEMP TABLE files (tenant, id, file_hash, file_bytes, file_name, media_type, encoding, extractor,
                                 page_starts, unread_pages, original);
        CREATE TEMP TABLE expiries (tenant, id, expires_at);
        CREATE TEMP VIEW retirements AS SELECT serial, name, tenant, version, '' AS hash FROM main.retirements;
        PRAGMA query_only = ON;
    )");
}

void prepare_schema(sqlite::Database& database, const std::filesystem::path& path) {
    const auto version = [&] { return static_cast<uint32_t>(database.integer("PRAGMA user_version")); };
    if (version() > 0 && version() < kOldestSchema) {
        throw Error(
            ErrorKind::unsupported,
            fmt::format("{} was written before the first release of Reprise (schema {}; this one reads {} "
                        "to {}): open it once with Reprise 0.1.0, or choose another --store",
                        path.string(), version(), kOldestSchema, kCurrentSchema));
    }
    if (version() < kCurrentSchema) {
        sqlite::Transaction transaction(database);
        // The version is read again under the lock, since another process may have migrated the file.
        for (uint32_t next = std::max(version() + 1, kOldestSchema); next <= kCurrentSchema; ++next) {
            database.script(
                fmt::format("{} PRAGMA user_version = {};", kSteps.at(next - kOldestSchema), next).c_str());
        }
        transaction.commit();
    }
    if (version() > kCurrentSchema) {
        throw Error(ErrorKind::unsupported,
                    fmt::format("{} was written by a newer Reprise (schema {}; this one reads "
                                "{}): upgrade, or choose another --store",
                                path.string(), version(), kCurrentSchema));
    }
}

}  // namespace reprise::documents
