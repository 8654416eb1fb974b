#include "cache/disk/index.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "cache/disk/budget.h"
#include "cache/disk/index_schema.h"

namespace reprise::disk {
namespace {

using index_schema::to_position;
using index_schema::to_sql;
using sqlite::blob_of;

int64_t first_int64(const Key& key) {
    int64_t value = 0;
    std::memcpy(&value, key.data(), sizeof value);
    return value;
}

int64_t id_of(std::span<const kv::Strip> strips) {
    return first_int64(Hasher().bytes(std::as_bytes(strips)).finish());
}

/// A checksum for a stored digest. A corrupt digest would make valid slot files look like another model's.
Key checksum_of(const File::Stamp& stamp, const Key& digest) {
    return Hasher().value(stamp).value(digest).finish();
}

std::optional<IndexRow> first_of(std::vector<IndexRow> rows) {
    return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
}

[[noreturn]] void fail_damaged(std::string_view what) {
    throw sqlite::DatabaseError(fmt::format("the index has {}", what), sqlite::DatabaseError::Cause::damage);
}

}  // namespace

uint64_t IndexRow::charge() const {
    return round_up(record_bytes(header, payload_bytes), kBlockBytes) + kRowBytes + marks * kMarkBytes;
}

ModelId id_of_model(const Key& model) {
    return static_cast<ModelId>(static_cast<uint64_t>(first_int64(model)) >> 2U);
}

Index::Index(const std::filesystem::path& path, std::chrono::milliseconds timeout, Env& env)
    : database_(path, timeout, env) {
    using index_schema::kMagic;
    using index_schema::kVersion;
    const auto version = [&] { return database_.integer("PRAGMA user_version"); };
    if (version() == 0) {
        database_.script(index_schema::kSettings);
        database_.script(index_schema::kFileSettings);
        sqlite::Transaction transaction = begin();
        is_new_ = version() == 0;
        if (is_new_) {
            database_.script(fmt::format("{} PRAGMA user_version = {}; PRAGMA application_id = {};",
                                         index_schema::kTables, kVersion, kMagic + kVersion)
                                 .c_str());
        }
        transaction.commit();
    }
    if (version() < kVersion) throw Outdated();
    if (database_.integer("PRAGMA application_id") != kMagic + version()) fail_damaged("a wrong version");
    if (version() > kVersion) {
        throw Error(
            ErrorKind::unsupported,
            fmt::format("{} was written by a newer Reprise: upgrade, or delete its folder", path.string()));
    }
    database_.script(index_schema::kSettings);
}

void Index::check_integrity() {
    database_.check_integrity();
    if (database_.integer("SELECT charge = -negated AND charge = (SELECT total(charge) FROM records) AND "
                          "documents = (SELECT total(charge) FROM records WHERE role = 2) AND "
                          "(SELECT total(below) FROM records) = (SELECT count(*) FROM records WHERE above != "
                          "0) FROM totals") == 0)
        fail_damaged("wrong totals");
}

template <class... Args>
std::vector<IndexRow> Index::rows(const std::string& condition, const Args&... args) {
    std::vector<IndexRow> found;
    for (auto query = database_.query(
             "SELECT id, above, kind, parent, first, tokens, rank, payload, marked FROM records WHERE " +
                 condition,
             args...);
         query.next();) {
        found.push_back(
            {.id = query.integer(0),
             .above = query.integer(1),
             .header = {.kind = query.integer(2) == 0 ? RecordKind::cells : RecordKind::checkpoint,
                        .parent = query.template plain<Key>(3),
                        .begin = to_position(query.integer(4)),
                        .tokens = query.template list<Token>(5)},
             .priority = static_cast<kv::Priority>(
                 std::clamp<int64_t>(query.integer(6), 0, std::to_underlying(kv::Priority::document))),
             .payload_bytes = static_cast<uint64_t>(query.integer(7)),
             .marks = to_position(query.integer(8))});
    }
    return found;
}

std::optional<IndexRow> Index::find(const Key& entry) {
    return first_of(rows("entry = ?", entry));
}

std::optional<IndexRow> Index::find(int64_t id) {
    return first_of(rows("id = ?", id));
}

bool Index::has(const IndexRow& row) {
    const std::optional<IndexRow> current = find(row.id);
    return current && current->header == row.header;
}

std::vector<IndexRow> Index::children_of(int64_t id) {
    return rows("above = ?", id);
}

std::vector<IndexRow> Index::child_checkpoints_of(int64_t id) {
    return rows("above = ? AND kind = 1 ORDER BY first", id);
}

std::vector<IndexRow> Index::rows_after(int64_t after, const std::optional<TenantTag>& tenant) {
    return tenant ? rows("id > ? AND tenant = ? ORDER BY id LIMIT 256", after, *tenant)
                  : rows("id > ? ORDER BY id LIMIT 256", after);
}

std::vector<IndexRow> Index::rows_of_model_after(int64_t after, ModelId model) {
    return rows("id > ? AND model = ? ORDER BY id LIMIT 256", after, model);
}

std::vector<IndexRow> Index::orphans(const TenantTag& tenant) {
    return rows("above = 0 AND first > 0 AND tenant = ?", tenant);
}

std::vector<Key> Index::roots(const TenantTag& tenant) {
    std::vector<Key> found;
    sqlite::Query query = database_.query(
        "SELECT DISTINCT parent FROM records WHERE above = 0 AND first = 0 AND tenant = ?", tenant);
    while (query.next()) found.push_back(query.plain<Key>(0));
    return found;
}

Tokens Index::any_continuation(int64_t id, size_t begin) {
    const auto row = first_of(rows("above = ? AND first = ? AND kind = 0 LIMIT 1", id, to_sql(begin)));
    return row ? row->header.tokens : Tokens();
}

kv::PageLayout Index::layout_of(int64_t id) {
    sqlite::Query query = database_.query(
        "SELECT layout, strips FROM records JOIN layouts ON layout = layouts.id WHERE records.id = ?", id);
    if (!query.next()) fail_damaged("a record without a layout");
    const auto strips = query.list<kv::Strip>(1);
    if (id_of(strips) != query.integer(0)) fail_damaged("a wrong layout");
    kv::PageLayout layout;
    for (const kv::Strip& strip : strips) layout.add(strip);
    return layout;
}

int64_t Index::insert(const RecordOwner& owner, const IndexRow& row, cache::Role role) {
    const Key entry = row.header.entry();
    const TenantTag tenant = tag_of(owner.tenant);
    const int64_t layout = id_of(owner.layout.strips());
    database_.run("DELETE FROM evicted WHERE entry = ?", entry);
    database_.run("INSERT OR IGNORE INTO layouts VALUES (?, ?)", layout,
                  std::as_bytes(owner.layout.strips()));
    database_.run("INSERT OR IGNORE INTO tenants VALUES (?, ?, 0, 0)", tenant, owner.tenant);
    database_.run(
        "INSERT INTO records (entry, model, root, tenant, layout, above, kind, role, rank, parent, first, "
        "tokens, payload, charge, used) SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, clock + 1 FROM "
        "totals",
        entry, owner.model, first_int64(owner.root), tenant, layout, row.above,
        std::to_underlying(row.header.kind), std::to_underlying(std::min(role, cache::Role::follow_up)),
        std::to_underlying(row.priority), row.header.parent, to_sql(row.header.begin),
        std::as_bytes(std::span(row.header.tokens)), to_sql(row.payload_bytes), to_sql(row.charge()));
    return database_.integer("SELECT last_insert_rowid()");
}

void Index::shorten(const IndexRow& row) {
    database_.run("UPDATE records SET tokens = ?, payload = ?, charge = ? + (marked - ?) * ? WHERE id = ?",
                  std::as_bytes(std::span(row.header.tokens)), to_sql(row.payload_bytes),
                  to_sql(row.charge()), to_sql(row.marks), to_sql(kMarkBytes), row.id);
    database_.run("DELETE FROM marks WHERE record = ? AND first >= ?", row.id, to_sql(row.header.end()));
    database_.run("UPDATE marks SET reach = min(reach, ?) WHERE record = ?", to_sql(row.header.end()),
                  row.id);
}

void Index::remove(const IndexRow& row, size_t remembered) {
    if (remembered > 0) {
        database_.run(
            "INSERT OR REPLACE INTO evicted (entry, tenant, tokens) "
            "SELECT entry, tenant, tokens FROM records WHERE id = ? AND kind = 0",
            row.id);
        database_.run("DELETE FROM evicted WHERE id <= (SELECT max(id) FROM evicted) - ?",
                      to_sql(remembered));
    }
    database_.run("DELETE FROM records WHERE id = ?", row.id);
}

void Index::attach(int64_t id, int64_t above) {
    database_.run("UPDATE records SET above = ? WHERE id = ?", above, id);
}

void Index::touch(int64_t id, kv::Priority priority) {
    advance_clock(1);
    database_.run("UPDATE records SET used = (SELECT clock FROM totals), rank = max(rank, ?) WHERE id = ?",
                  std::to_underlying(priority), id);
}

uint64_t Index::charged_bytes() {
    sqlite::Query query =
        database_.query("SELECT charge FROM totals WHERE charge >= 0 AND charge = -negated");
    if (!query.next()) fail_damaged("wrong totals");
    return static_cast<uint64_t>(query.integer(0));
}

std::map<std::string, DiskShare> Index::shares_by_tenant() {
    std::map<std::string, DiskShare> shares;
    for (sqlite::Query query = database_.query("SELECT name, charge, records FROM tenants"); query.next();) {
        shares[std::string(query.text(0))] = {.bytes = static_cast<uint64_t>(query.integer(1)),
                                              .records = static_cast<uint64_t>(query.integer(2))};
    }
    return shares;
}

std::map<ModelId, uint64_t> Index::bytes_by_model(const std::optional<TenantTag>& tenant) {
    std::map<ModelId, uint64_t> bytes;
    sqlite::Query query =
        database_.query("SELECT model, sum(charge) FROM records WHERE ? OR tenant = ? GROUP BY model",
                        int64_t{tenant ? 0 : 1}, tenant.value_or(TenantTag()));
    while (query.next()) bytes[query.integer(0)] = static_cast<uint64_t>(query.integer(1));
    return bytes;
}

uint64_t Index::document_bytes() {
    return static_cast<uint64_t>(database_.integer("SELECT documents FROM totals"));
}

// One seek for each, however many leaves there are.
std::vector<Leaf> Index::oldest_leaves(int64_t spared) {
    std::vector<Leaf> leaves;
    for (std::pair<int64_t, int64_t> from{0, 0};;) {
        sqlite::Query query = database_.query(
            "SELECT id, model, role, used FROM records WHERE below = 0 AND id != ? AND (model, role) >= (?, "
            "?) "
            "ORDER BY model, role, used LIMIT 1",
            spared, from.first, from.second);
        if (!query.next()) return leaves;
        const std::pair found(query.integer(1), query.integer(2));
        if (found < from || found.second < 0 || found.second >= std::ssize(cache::kRoles))
            fail_damaged("a wrong leaf");
        leaves.push_back({.id = query.integer(0),
                          .model = found.first,
                          .role = static_cast<cache::Role>(found.second),
                          .used = static_cast<uint64_t>(query.integer(3))});
        from = {found.first, found.second + 1};
    }
}

uint64_t Index::clock() {
    return static_cast<uint64_t>(database_.integer("SELECT clock FROM totals"));
}

void Index::advance_clock(uint64_t bytes) {
    database_.run("UPDATE totals SET clock = clock + ?", to_sql(bytes));
}

uint64_t Index::chosen_budget() {
    return static_cast<uint64_t>(database_.integer("SELECT max(budget, 0) FROM totals"));
}

void Index::choose_budget(uint64_t bytes) {
    database_.run("UPDATE totals SET budget = ?", to_sql(bytes));
}

bool Index::is_needed(int64_t id) {
    return database_.integer(
               "SELECT EXISTS (SELECT 1 FROM records WHERE above = ?1 AND kind = 0) "
               "OR EXISTS (SELECT 1 FROM marks WHERE record = ?1 AND stored)",
               id) != 0;
}

std::vector<IndexRow> Index::surplus_pins(const Key& root, size_t kept) {
    return rows("kind = 1 AND root = ? AND rank = ? ORDER BY used DESC LIMIT -1 OFFSET ?", first_int64(root),
                std::to_underlying(kv::Priority::pin), to_sql(kept));
}

Tokens Index::find_evicted(const Key& entry) {
    sqlite::Query query = database_.query("SELECT tokens FROM evicted WHERE entry = ?", entry);
    return query.next() ? query.list<Token>(0) : Tokens();
}

void Index::forget_evicted(const std::optional<TenantTag>& tenant) {
    tenant ? database_.run("DELETE FROM evicted WHERE tenant = ?", *tenant)
           : database_.run("DELETE FROM evicted");
}

int64_t Index::epoch() {
    return database_.integer("SELECT epoch FROM totals");
}

void Index::begin_epoch() {
    database_.run("UPDATE totals SET epoch = random()");
}

std::string Index::checked_boot() {
    sqlite::Query query = database_.query("SELECT boot FROM totals");
    return std::string(query.next() ? query.text(0) : "");
}

void Index::set_checked_boot(std::string_view boot) {
    database_.run("UPDATE totals SET boot = ?", boot);
}

std::optional<Key> Index::find_digest(const File::Stamp& stamp) {
    sqlite::Query query = database_.query("SELECT digest, seal FROM digests WHERE stamp = ?", blob_of(stamp));
    if (!query.next() || query.plain<Key>(1) != checksum_of(stamp, query.plain<Key>(0))) return std::nullopt;
    return query.plain<Key>(0);
}

void Index::remember_digest(const File::Stamp& stamp, const Key& digest) {
    database_.run("INSERT OR REPLACE INTO digests VALUES (?, ?, ?)", blob_of(stamp), digest,
                  checksum_of(stamp, digest));
}

}  // namespace reprise::disk
