#include "documents/schema.h"

#include <fmt/format.h>

#include <array>

namespace reprise::documents {
namespace {

// Each step leads from the schema of its index to the next, and a new file takes them all. Never change one:
// add another. The text comes last in its row, so that a listing does not walk through its pages.
constexpr std::array kSteps{
    R"(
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
    )",
    R"(
    ALTER TABLE documents RENAME TO unversioned;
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
    INSERT INTO documents
        SELECT tenant, id, updated_at * 1000000000, created_at, updated_at, hash, use, filename, purpose, text
        FROM unversioned;
    DROP TABLE unversioned;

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
};

}  // namespace

bool is_viewable(sqlite::Database& database) {
    return database.integer("PRAGMA user_version") == 2;
}

void view_as_present(sqlite::Database& database) {
    database.script(R"(
        CREATE TEMP TABLE sources (tenant, id, source);
        CREATE TEMP TABLE shared (name, remote, version);
        CREATE TEMP VIEW retirements AS SELECT serial, name, tenant, version, '' AS hash FROM main.retirements;
        PRAGMA query_only = ON;
    )");
}

void prepare_schema(sqlite::Database& database, const std::filesystem::path& path) {
    const auto version = [&] { return static_cast<uint32_t>(database.integer("PRAGMA user_version")); };
    if (version() < kSteps.size()) {
        sqlite::Transaction transaction(database);
        for (size_t step = version(); step < kSteps.size(); ++step)  // Another process may have come first.
            database.script(fmt::format("{} PRAGMA user_version = {};", kSteps.at(step), step + 1).c_str());
        transaction.commit();
    }
    if (version() > kSteps.size()) {
        throw Error(ErrorKind::unsupported,
                    fmt::format("{} was written by a newer Reprise (schema {}; this one reads "
                                "{}): upgrade, or choose another --store",
                                path.string(), version(), kSteps.size()));
    }
}

}  // namespace reprise::documents
