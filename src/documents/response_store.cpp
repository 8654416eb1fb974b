#include "documents/response_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/sqlite.h"
#include "documents/document_db.h"

namespace reprise::documents {
namespace {

constexpr int64_t kResponseSchema = 1;

// An item lasts as long as some response lists it, and `tenants` has the sum of each tenant's rows.
constexpr const char* kResponseTables = R"(
    CREATE TABLE responses (
        serial     INTEGER PRIMARY KEY,
        tenant     TEXT    NOT NULL,
        id         TEXT    NOT NULL,
        created_at INTEGER NOT NULL,
        inputs     INTEGER NOT NULL,
        bytes      INTEGER NOT NULL,
        json       TEXT    NOT NULL,
        UNIQUE (tenant, id)
    ) STRICT;
    CREATE INDEX responses_by_tenant ON responses (tenant);
    CREATE INDEX responses_by_age ON responses (created_at);

    CREATE TABLE items (
        serial INTEGER PRIMARY KEY,
        tenant TEXT    NOT NULL,
        digest BLOB    NOT NULL,
        id     TEXT    NOT NULL,
        bytes  INTEGER NOT NULL,
        json   TEXT    NOT NULL,
        UNIQUE (tenant, digest)
    ) STRICT;
    CREATE INDEX items_by_id ON items (tenant, id);

    CREATE TABLE entries (
        response INTEGER NOT NULL REFERENCES responses ON DELETE CASCADE,
        position INTEGER NOT NULL,
        item     INTEGER NOT NULL,
        PRIMARY KEY (response, position)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX entries_by_item ON entries (item);

    CREATE TABLE sources (
        response INTEGER NOT NULL REFERENCES responses ON DELETE CASCADE,
        name     BLOB    NOT NULL,
        version  INTEGER NOT NULL,
        PRIMARY KEY (response, name)
    ) STRICT, WITHOUT ROWID;
    CREATE INDEX sources_by_name ON sources (name);

    CREATE TABLE tenants (tenant TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT, WITHOUT ROWID;

    CREATE TRIGGER response_added AFTER INSERT ON responses BEGIN
        INSERT INTO tenants VALUES (new.tenant, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
    END;
    CREATE TRIGGER response_removed AFTER DELETE ON responses BEGIN
        UPDATE tenants SET bytes = bytes - old.bytes WHERE tenant = old.tenant;
    END;
    CREATE TRIGGER item_added AFTER INSERT ON items BEGIN
        UPDATE tenants SET bytes = bytes + new.bytes WHERE tenant = new.tenant;
    END;
    CREATE TRIGGER item_removed AFTER DELETE ON items BEGIN
        UPDATE tenants SET bytes = bytes - old.bytes WHERE tenant = old.tenant;
    END;
    CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
        DELETE FROM items WHERE serial = old.item AND NOT EXISTS (SELECT 1 FROM entries WHERE item = old.item);
    END;
)";

// What a row and its index entries take besides the JSON.
constexpr int64_t kItemRowBytes = 256;
constexpr int64_t kEntryRowBytes = 32;
constexpr int64_t kSourceRowBytes = 96;

/// A shorter text may be in a conversation by coincidence.
constexpr size_t kMinCopiedBytes = 32;

int64_t insert_item(sqlite::Database& database, std::string_view tenant, const ResponseItem& item) {
    const Key digest = digest_of_text(item.json);
    const int64_t known = database.integer("SELECT serial FROM items WHERE tenant = ? AND digest = ?", tenant,
                                           sqlite::blob_of(digest));
    if (known != 0) return known;
    return database.integer("INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?) RETURNING serial", tenant,
                            sqlite::blob_of(digest), item.id,
                            kItemRowBytes + 2 * std::ssize(item.id) + std::ssize(item.json), item.json);
}

int64_t insert_response(sqlite::Database& database, std::string_view tenant, const StoredResponse& response,
                        int64_t now) {
    const int64_t bytes = kItemRowBytes + std::ssize(response.json) +
                          kEntryRowBytes * (std::ssize(response.input) + std::ssize(response.output)) +
                          kSourceRowBytes * std::ssize(response.sources);
    const int64_t serial =
        database.integer("INSERT INTO responses VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING serial", tenant,
                         response.id, now, int64_t{std::ssize(response.input)}, bytes, response.json);
    int64_t position = 0;
    for (const auto* items : {&response.input, &response.output}) {
        for (const ResponseItem& item : *items)
            database.run("INSERT INTO entries VALUES (?, ?, ?)", serial, position++,
                         insert_item(database, tenant, item));
    }
    for (const auto& [name, version] : response.sources)
        database.run("INSERT INTO sources VALUES (?, ?, ?)", serial, sqlite::blob_of(name), version);
    return serial;
}

void read_sources(sqlite::Database& database, int64_t response, ResponseSources& sources) {
    sqlite::Query rows = database.query("SELECT name, version FROM sources WHERE response = ?", response);
    while (rows.next()) sources.emplace(rows.plain<DocumentName>(0), rows.integer(1));
}

bool has_changed_rows(sqlite::Database& database) {
    return database.integer("SELECT changes()") > 0;
}

/// Call it after deleting rows whose text must go. Moving rows between pages leaves copies in free space.
void scrub(sqlite::Database& database) {
    if (has_changed_rows(database)) database.script("VACUUM");
}

}  // namespace

sqlite::Database ResponseStore::open() const {
    sqlite::Database database(path_, sqlite::kBusyTimeout, env_);
    database.script("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;");
    const auto schema = [&] { return database.integer("PRAGMA user_version"); };
    if (schema() == 0) {
        sqlite::Transaction transaction(database);
        if (schema() == 0)  // Another process may have been first.
            database.script(
                fmt::format("{} PRAGMA user_version = {};", kResponseTables, kResponseSchema).c_str());
        transaction.commit();
    }
    if (schema() > kResponseSchema) {
        throw Error(ErrorKind::unsupported,
                    fmt::format("{} was written by a newer Reprise: upgrade, or delete it", path_.string()));
    }
    return database;
}

void ResponseStore::use(bool creates, const std::function<void(sqlite::Database&)>& work) {
    const std::scoped_lock lock(mutex_);
    const auto attempt = [&] {
        if (!env_.stat(path_)) {
            if (!creates) return;
            env_.make_directory(path_.parent_path());
        }
        sqlite::Database database = open();
        work(database);
    };
    try {
        attempt();
    } catch (const sqlite::DatabaseError& failure) {
        if (failure.cause() != sqlite::DatabaseError::Cause::damage) throw;
        log::warning("the stored responses are lost: {}", failure.what());
        env_.remove(path_);
        attempt();
    }
}

int64_t ResponseStore::checkpoint() {
    return db_.last_serial();
}

void ResponseStore::add_source(ResponseSources& sources, std::string_view tenant, std::string_view id) {
    const DocumentVersion latest = db_.latest_version(tenant, id);
    sources.emplace(latest.name, latest.version);
}

bool ResponseStore::put(std::string_view tenant, const StoredResponse& response, int64_t checkpoint) {
    const auto is_source = [&](const Invalidation& change) {
        return response.sources.contains(change.name) ||
               (change.text && response.sources.contains(*change.text));
    };
    bool is_stored = false;
    use(/*creates=*/true, [&](sqlite::Database& database) {
        // Under the lock, so that the forget() of any later change waits, and then finds this response.
        sqlite::Transaction transaction(database);
        if (int64_t after = checkpoint;
            !response.sources.empty() && std::ranges::any_of(db_.invalidations_after(after), is_source))
            return;
        const auto now = std::chrono::floor<std::chrono::seconds>(env_.wall_time()).time_since_epoch();
        const int64_t serial = insert_response(database, tenant, response, now.count());
        database.run("DELETE FROM responses WHERE created_at < ?", int64_t{(now - kRetention).count()});
        do {
            database.run(R"(
                DELETE FROM responses WHERE serial = (SELECT min(serial) FROM responses WHERE tenant = ?1)
                AND serial != ?2 AND (SELECT bytes FROM tenants WHERE tenant = ?1) > ?3)",
                         tenant, serial, static_cast<int64_t>(tenant_bytes_));
        } while (has_changed_rows(database));
        transaction.commit();
        is_stored = true;
    });
    return is_stored;
}

std::optional<StoredResponse> ResponseStore::find(std::string_view tenant, std::string_view id) {
    std::optional<StoredResponse> found;
    use(/*creates=*/false, [&](sqlite::Database& database) {
        // While this statement is open, the others see the same state of the file.
        sqlite::Query row = database.query(
            "SELECT serial, inputs, json FROM responses WHERE tenant = ? AND id = ?", tenant, id);
        if (!row.next()) return;
        StoredResponse response{.id = std::string(id), .json = std::string(row.text(2))};
        sqlite::Query items = database.query(
            "SELECT position, id, json FROM entries JOIN items ON serial = item WHERE response = ? "
            "ORDER BY position",
            row.integer(0));
        while (items.next()) {
            (items.integer(0) < row.integer(1) ? response.input : response.output)
                .push_back({.id = std::string(items.text(1)), .json = std::string(items.text(2))});
        }
        read_sources(database, row.integer(0), response.sources);
        found = std::move(response);
    });
    return found;
}

size_t ResponseStore::find_items(std::string_view tenant, std::span<const std::string> ids,
                                 const std::function<void(std::string_view)>& take,
                                 ResponseSources& sources) {
    size_t found = 0;
    use(/*creates=*/false, [&](sqlite::Database& database) {
        for (; found < ids.size(); ++found) {
            // The first response that lists an item made it, or else has inherited that one's sources.
            sqlite::Query row = database.query(
                "SELECT json, (SELECT min(response) FROM entries WHERE item = serial) FROM items "
                "WHERE tenant = ? AND id = ? ORDER BY serial DESC LIMIT 1",
                tenant, ids[found]);
            if (!row.next()) return;
            take(row.text(0));
            read_sources(database, row.integer(1), sources);
        }
    });
    return found;
}

bool ResponseStore::remove(std::string_view tenant, std::string_view id) {
    bool was_there = false;
    use(/*creates=*/false, [&](sqlite::Database& database) {
        database.run("DELETE FROM responses WHERE tenant = ? AND id = ?", tenant, id);
        was_there = has_changed_rows(database);
    });
    return was_there;
}

void ResponseStore::forget(const Invalidation& invalidation) {
    use(/*creates=*/false, [&](sqlite::Database& database) {
        const DocumentName text = invalidation.text.value_or(invalidation.name);
        database.run(
            "DELETE FROM responses WHERE serial IN "
            "(SELECT response FROM sources WHERE name IN (?, ?) AND version < ?)",
            sqlite::blob_of(invalidation.name), sqlite::blob_of(text), invalidation.version);
        scrub(database);
    });
}

void ResponseStore::forget_copies(std::string_view tenant, std::string_view text) {
    constexpr std::string_view kSpace = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    text = text.substr(0, text.find_last_not_of(kSpace) + 1);
    if (text.size() < kMinCopiedBytes) return;
    use(/*creates=*/false, [&](sqlite::Database& database) {
        database.run(R"(
            WITH copy (escaped) AS MATERIALIZED (SELECT substr(json_quote(?2), 2, length(json_quote(?2)) - 2))
            DELETE FROM responses WHERE serial IN (
                SELECT serial FROM responses, copy WHERE tenant = ?1 AND bytes > ?3 AND instr(json, escaped)
                UNION SELECT response FROM entries WHERE item IN (
                    SELECT serial FROM items, copy WHERE tenant = ?1 AND bytes > ?3 AND instr(json, escaped))))",
                     tenant, text, int64_t{std::ssize(text)});
        scrub(database);
    });
}

}  // namespace reprise::documents
