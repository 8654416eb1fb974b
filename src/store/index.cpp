#include "store/index.h"

#include <algorithm>
#include <cstring>
#include <format>
#include <limits>
#include <utility>

namespace reprise::store {
namespace {

constexpr int64_t kVersion = 1;

// Small pages and a short log: the index is rewritten with every record, and counts against the budget.
constexpr const char* kSettings = R"(
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 200;
    PRAGMA journal_size_limit = 262144;
)";

constexpr const char* kSchema = R"(
    CREATE TABLE records (
        id INTEGER PRIMARY KEY,
        entry BLOB NOT NULL UNIQUE,
        scope INTEGER NOT NULL,
        above INTEGER NOT NULL,
        below INTEGER NOT NULL DEFAULT 0,  -- How many rows have this one above them.
        kind INTEGER NOT NULL,
        rank INTEGER NOT NULL,
        parent BLOB NOT NULL,
        first INTEGER NOT NULL,
        tokens BLOB NOT NULL,
        payload INTEGER NOT NULL,
        charge INTEGER NOT NULL,
        used INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX records_above ON records (above, kind, first);
    CREATE INDEX records_leaves ON records (used) WHERE below = 0;
    CREATE INDEX records_checkpoints ON records (scope, rank, used) WHERE kind = 1;

    CREATE TABLE documents (
        record INTEGER NOT NULL,
        tenant TEXT NOT NULL,
        id TEXT NOT NULL,
        PRIMARY KEY (record, tenant, id)
    ) WITHOUT ROWID;
    CREATE INDEX documents_named ON documents (tenant, id);

    CREATE TABLE evicted (id INTEGER PRIMARY KEY, entry BLOB NOT NULL UNIQUE, tokens BLOB NOT NULL);
    CREATE TABLE digests (stamp BLOB PRIMARY KEY, digest BLOB NOT NULL) WITHOUT ROWID;

    -- The clock counts uses, so that their order is the same for every process.
    CREATE TABLE totals (charge INTEGER NOT NULL, clock INTEGER NOT NULL);
    INSERT INTO totals VALUES (0, 0);

    CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
        UPDATE totals SET charge = charge + new.charge;
        UPDATE records SET below = below + 1 WHERE id = new.above;
    END;
    CREATE TRIGGER record_moved AFTER UPDATE OF above ON records BEGIN
        UPDATE records SET below = below - 1 WHERE id = old.above;
        UPDATE records SET below = below + 1 WHERE id = new.above;
    END;
    CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
        UPDATE totals SET charge = charge - old.charge;
        UPDATE records SET below = below - 1, used = max(used, old.used) WHERE id = old.above;
        UPDATE records SET above = 0 WHERE above = old.id;
        INSERT OR IGNORE INTO documents
            SELECT old.above, tenant, id FROM documents WHERE record = old.id AND old.above != 0;
        DELETE FROM documents WHERE record = old.id;
    END;
)";

int64_t number(size_t value) {
    return static_cast<int64_t>(std::min<size_t>(value, std::numeric_limits<int64_t>::max()));
}

int64_t short_form(const Key& scope) {
    int64_t value = 0;
    std::memcpy(&value, scope.data(), sizeof value);
    return value;
}

Key to_key(std::span<const std::byte> bytes) {
    Key key{};
    std::copy_n(bytes.begin(), std::min(bytes.size(), key.size()), key.begin());
    return key;
}

Tokens to_tokens(std::span<const std::byte> bytes) {
    Tokens tokens(bytes.size() / sizeof(Token));
    std::copy_n(bytes.begin(), tokens.size() * sizeof(Token),
                std::as_writable_bytes(std::span(tokens)).begin());
    return tokens;
}

std::optional<Row> first_of(std::vector<Row> rows) {
    return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
}

}  // namespace

Index::Index(const std::filesystem::path& path) : database_(path) {
    database_.script("PRAGMA page_size = 1024; PRAGMA auto_vacuum = FULL");
    database_.use_write_ahead_log();
    database_.script(kSettings);
    if (database_.integer("PRAGMA user_version") == 0) {
        sqlite::Transaction transaction = begin();
        is_new_ = database_.integer("PRAGMA user_version") == 0;
        if (is_new_) database_.script(std::format("{} PRAGMA user_version = {};", kSchema, kVersion).c_str());
        transaction.commit();
    }
    if (database_.integer("PRAGMA user_version") != kVersion) {
        throw Error(
            Fault::unsupported,
            std::format("{} was written by a newer Reprise: upgrade, or delete its folder", path.string()));
    }
}

template <class... Args>
std::vector<Row> Index::rows(const std::string& condition, const Args&... args) {
    std::vector<Row> found;
    for (auto query = database_.query(
             "SELECT id, above, kind, parent, first, tokens, rank, payload FROM records WHERE " + condition,
             args...);
         query.next();) {
        found.push_back({.id = query.integer(0),
                         .above = query.integer(1),
                         .label = {.kind = query.integer(2) == 0 ? Kind::cells : Kind::checkpoint,
                                   .parent = to_key(query.blob(3)),
                                   .begin = static_cast<uint32_t>(query.integer(4)),
                                   .tokens = to_tokens(query.blob(5))},
                         .rank = static_cast<pages::Rank>(std::clamp<int64_t>(
                             query.integer(6), 0, std::to_underlying(pages::Rank::document))),
                         .payload_bytes = static_cast<uint64_t>(query.integer(7))});
    }
    return found;
}

std::optional<Row> Index::find(const Key& entry) {
    return first_of(rows("entry = ?", entry));
}

std::vector<Row> Index::checkpoints_below(int64_t id) {
    return rows("above = ? AND kind = 1 ORDER BY first", id);
}

Tokens Index::any_continuation(int64_t id, size_t begin) {
    const auto row = first_of(rows("above = ? AND kind = 0 AND first = ? LIMIT 1", id, number(begin)));
    return row ? row->label.tokens : Tokens();
}

Tokens Index::find_evicted(const Key& entry) {
    sqlite::Query query = database_.query("SELECT tokens FROM evicted WHERE entry = ?", entry);
    return query.next() ? to_tokens(query.blob(0)) : Tokens();
}

int64_t Index::insert(const Key& entry, const Key& scope, const Row& row, uint64_t charge) {
    database_.run("DELETE FROM evicted WHERE entry = ?", entry);
    database_.run(
        "INSERT INTO records (entry, scope, above, kind, rank, parent, first, tokens, payload, charge, used) "
        "SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, clock + 1 FROM totals",
        entry, short_form(scope), row.above, std::to_underlying(row.label.kind), std::to_underlying(row.rank),
        row.label.parent, number(row.label.begin), std::as_bytes(std::span(row.label.tokens)),
        number(row.payload_bytes), number(charge));
    database_.run("UPDATE totals SET clock = clock + 1");
    return database_.integer("SELECT last_insert_rowid()");
}

void Index::remove(const Row& row, size_t remembered) {
    if (remembered > 0) {
        database_.run(
            "INSERT OR REPLACE INTO evicted (entry, tokens) SELECT entry, tokens FROM records WHERE id = ? "
            "AND kind = 0",
            row.id);
        database_.run("DELETE FROM evicted WHERE id <= (SELECT max(id) FROM evicted) - ?",
                      number(remembered));
    }
    database_.run("DELETE FROM records WHERE id = ?", row.id);
}

void Index::attach(int64_t id, int64_t above) {
    database_.run("UPDATE records SET above = ? WHERE id = ?", above, id);
}

void Index::touch(int64_t id, pages::Rank rank) {
    database_.run("UPDATE totals SET clock = clock + 1");
    database_.run("UPDATE records SET used = (SELECT clock FROM totals), rank = max(rank, ?) WHERE id = ?",
                  std::to_underlying(rank), id);
}

void Index::link_document(const std::string& tenant, const std::string& document, int64_t id) {
    database_.run("INSERT OR IGNORE INTO documents VALUES (?, ?, ?)", id, tenant, document);
}

void Index::unlink_document(const std::string& tenant, const std::string& document) {
    database_.run("DELETE FROM documents WHERE tenant = ? AND id = ?", tenant, document);
}

uint64_t Index::charged_bytes() {
    return static_cast<uint64_t>(database_.integer("SELECT charge FROM totals"));
}

std::optional<Row> Index::stalest(int64_t spared, bool documents_too) {
    const std::string leaves = "below = 0 AND id != ? ";
    const std::string oldest = "ORDER BY used LIMIT 1";
    auto row = first_of(rows(
        leaves + "AND NOT EXISTS (SELECT 1 FROM documents WHERE record = records.id) " + oldest, spared));
    return row || !documents_too ? row : first_of(rows(leaves + oldest, spared));
}

bool Index::is_needed(int64_t id) {
    return database_.integer(
               "SELECT EXISTS (SELECT 1 FROM records WHERE above = ?1 AND kind = 0) "
               "OR EXISTS (SELECT 1 FROM documents WHERE record = ?1)",
               id) != 0;
}

std::vector<Row> Index::surplus_pins(const Key& scope, size_t kept) {
    return rows("kind = 1 AND scope = ? AND rank = ? ORDER BY used DESC LIMIT -1 OFFSET ?", short_form(scope),
                std::to_underlying(pages::Rank::pin), number(kept));
}

std::optional<Key> Index::find_digest(const File::Stamp& stamp) {
    sqlite::Query query =
        database_.query("SELECT digest FROM digests WHERE stamp = ?", std::as_bytes(std::span(&stamp, 1)));
    return query.next() ? std::optional(to_key(query.blob(0))) : std::nullopt;
}

void Index::remember_digest(const File::Stamp& stamp, const Key& digest) {
    database_.run("INSERT OR REPLACE INTO digests VALUES (?, ?)", std::as_bytes(std::span(&stamp, 1)),
                  digest);
}

}  // namespace reprise::store
