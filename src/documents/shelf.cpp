#include "documents/shelf.h"

#include <format>
#include <utility>

#include "core/file.h"
#include "core/key.h"
#include "core/machine.h"
#include "documents/schema.h"

namespace reprise::documents {
namespace {

namespace fs = std::filesystem;
using sqlite::Database;

// With a rollback journal, the one file is all that a backup needs. EXTRA also syncs the journal's removal,
// which is the commit.
constexpr const char* kSettings =
    "PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON; PRAGMA cell_size_check = ON;"
    "PRAGMA temp_store = MEMORY;";

/// A larger file would take too long to check at each start. Its damage is found where it is met.
constexpr uint64_t kCheckedBytes = 64 * kMiB;

constexpr const char* kEntry =
    "id, octet_length(text), created_at, updated_at, hash, use, filename, purpose, version";

Entry entry_in(const sqlite::Query& row) {
    return {.id = std::string(row.text(0)),
            .bytes = row.integer(1),
            .created_at = row.integer(2),
            .updated_at = row.integer(3),
            .hash = std::string(row.text(4)),
            .details = {.use = std::string(row.text(5)),
                        .filename = std::string(row.text(6)),
                        .purpose = std::string(row.text(7))},
            .version = row.integer(8)};
}

int64_t retired_version(Database& database, const DocumentName& name) {
    return database.integer("SELECT version FROM retirements WHERE name = ?", sqlite::blob_of(name));
}

void retire(Database& database, const DocumentName& name, std::string_view tenant, int64_t version) {
    database.run("REPLACE INTO retirements (name, tenant, version) VALUES (?, ?, ?)", sqlite::blob_of(name),
                 tenant, version);
}

}  // namespace

std::string hash_of(std::string_view text) {
    return to_hex(Hasher().bytes(std::as_bytes(std::span(text))).finish());
}

Shelf::Shelf(const fs::path& store) : path_(store / "documents.db") {
    use(/*creates=*/false, [](Database& /*database*/) {});
}

void Shelf::use(bool creates, const std::function<void(Database&)>& work) {
    const std::scoped_lock lock(mutex_);
    const auto fail_damaged = [&] {
        throw Error(Fault::unavailable,
                    std::format("{} is damaged, and was left as it is: restore it from a backup, or move it "
                                "away to start anew",
                                path_.string()));
    };
    if (creates && is_damaged_) fail_damaged();
    try {
        // An empty file is what a first change leaves on a full disk.
        std::error_code absent;
        if (!database_ && (creates || (fs::file_size(path_, absent) > 0 && !absent))) connect();
        if (database_) work(*database_);
    } catch (const sqlite::Failure& failure) {
        using Cause = sqlite::Failure::Cause;
        if (failure.cause() != Cause::damage && failure.cause() != Cause::misfit) throw;
        is_damaged_ = true;
        fail_damaged();
    }
}

void Shelf::connect() {
    make_private_directory(path_.parent_path());
    auto database = std::make_unique<Database>(path_);
    database->script(kSettings);
    const uint64_t bytes = fs::file_size(path_);
    if (bytes <= kCheckedBytes) database->check_integrity();
    if (bytes == 0) {
        // A power cut must not take the folders that lead to the file.
        for (fs::path folder = fs::absolute(path_); folder.has_relative_path();)
            sync_directory(folder = folder.parent_path());
    }
    prepare_schema(*database, path_);
    database_ = std::move(database);
}

std::optional<Document> Shelf::find(std::string_view tenant, std::string_view id) {
    std::optional<Document> found;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query row = database.query(
            std::format("SELECT {}, text FROM documents WHERE tenant = ? AND id = ?", kEntry), tenant, id);
        if (row.next()) found = Document{.entry = entry_in(row), .text = std::string(row.text(9))};
    });
    return found;
}

std::vector<Entry> Shelf::list(std::string_view tenant) {
    std::vector<Entry> entries;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query rows = database.query(
            std::format("SELECT {} FROM documents WHERE tenant = ? ORDER BY id", kEntry), tenant);
        while (rows.next()) entries.push_back(entry_in(rows));
    });
    return entries;
}

std::vector<std::string> Shelf::tenants() {
    std::vector<std::string> names;
    use(/*creates=*/false, [&](Database& database) {
        for (sqlite::Query rows = database.query("SELECT DISTINCT tenant FROM documents"); rows.next();)
            names.emplace_back(rows.text(0));
    });
    return names;
}

Stamp Shelf::stamp(std::string_view tenant, std::string_view id) {
    Stamp made{.name = name_of(tenant, id), .is_deleted = true};
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query row =
            database.query("SELECT version FROM documents WHERE tenant = ? AND id = ?", tenant, id);
        made = row.next() ? Stamp{made.name, row.integer(0), false, std::string(tenant), std::string(id)}
                          : Stamp{made.name, retired_version(database, made.name), true};
    });
    return made;
}

std::map<DocumentName, Stamp> Shelf::stamps() {
    std::map<DocumentName, Stamp> all;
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
                            std::string(rows.text(2)));
        }
    });
    return all;
}

void Shelf::transact(const std::function<void()>& work) {
    use(/*creates=*/true, [&](Database& database) {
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
    });
}

void Shelf::store(std::string_view tenant, const Document& document) {
    const Entry& entry = document.entry;
    transact([&] {
        const Stamp known = stamp(tenant, entry.id);
        if (known.version >= entry.version) return;
        if (database_->integer("SELECT hash != ? FROM documents WHERE tenant = ? AND id = ?", entry.hash,
                               tenant, entry.id) != 0) {
            retire(*database_, known.name, tenant, entry.version);
        }
        database_->run("REPLACE INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", tenant, entry.id,
                       entry.version, entry.created_at, entry.updated_at, entry.hash, entry.details.use,
                       entry.details.filename, entry.details.purpose, document.text);
    });
}

void Shelf::bury(std::span<const Stamp> deletions) {
    if (deletions.empty()) return;
    transact([&] {
        for (const auto& [name, version, is_deleted, tenant, id] : deletions) {
            if (version <= (id.empty() ? retired_version(*database_, name) : stamp(tenant, id).version))
                continue;
            database_->run("DELETE FROM documents WHERE tenant = ? AND id = ?", tenant, id);
            retire(*database_, name, tenant, version);
        }
    });
}

int64_t Shelf::last_serial() {
    int64_t serial = 0;
    use(/*creates=*/false,
        [&](Database& database) { serial = database.integer("SELECT max(serial) FROM retirements"); });
    return serial;
}

std::vector<Retirement> Shelf::retirements_after(int64_t& serial) {
    std::vector<Retirement> found;
    use(/*creates=*/false, [&](Database& database) {
        sqlite::Query rows = database.query(
            "SELECT serial, tenant, name, version FROM retirements WHERE serial > ? ORDER BY serial", serial);
        while (rows.next()) {
            serial = rows.integer(0);
            if (rows.text(1).empty()) continue;
            found.push_back({.tenant = std::string(rows.text(1)),
                             .name = rows.plain<DocumentName>(2),
                             .version = rows.integer(3)});
        }
    });
    return found;
}

int64_t Shelf::revision() {
    int64_t revision = 0;
    use(/*creates=*/false, [&](Database& database) { revision = database.integer("PRAGMA data_version"); });
    return revision;
}

}  // namespace reprise::documents
