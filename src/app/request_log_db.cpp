#include "app/request_log_db.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/key.h"

namespace reprise::app {
namespace {

using std::chrono::duration_cast;
using std::chrono::microseconds;

constexpr int64_t kMaxLookups = 200;
constexpr int64_t kMaxMinutes = 1440;
constexpr size_t kMaxNameBytes = 96;

/// The time of a shorter prefill is mostly a batch's overhead, and says little about the model's speed.
constexpr int64_t kMinTimedPrefill = 32;

// With no journal on disk, the file is all the room that is taken, and erased text is in no other.
// Times are in microseconds, and a tenant is a hash of its name.
constexpr const char* kSchema = R"(
    PRAGMA page_size = 4096;
    PRAGMA max_page_count = 64;
    PRAGMA journal_mode = MEMORY;
    PRAGMA temp_store = MEMORY;
    PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;

    CREATE TABLE IF NOT EXISTS lookups (
        id INTEGER PRIMARY KEY,
        tenant INTEGER, arrival INTEGER, model TEXT, route TEXT, finished INTEGER,
        tokens INTEGER, reused INTEGER, read INTEGER, matched INTEGER, source TEXT, reason TEXT,
        restore_time INTEGER, prompt_time INTEGER, saved_time INTEGER,
        lead TEXT, sent TEXT, known TEXT
    );
    CREATE TABLE IF NOT EXISTS minutes (
        tenant INTEGER, start INTEGER, requests INTEGER, reused INTEGER, read INTEGER, saved_time INTEGER,
        PRIMARY KEY (tenant, start)
    ) WITHOUT ROWID;
)";
static_assert(uint64_t{4096} * 64 == RequestLog::kMaxBytes);

int64_t id_of(const std::string& tenant) {
    return std::bit_cast<std::array<int64_t, 4>>(Hasher().text(tenant).finish()).front();
}

std::string_view shortened(std::string_view name) {
    return name.substr(0, kMaxNameBytes);
}

int64_t to_microseconds(double milliseconds) {
    return std::llround(1000 * milliseconds);
}

double to_milliseconds(int64_t time) {
    return static_cast<double>(time) / 1000;
}

}  // namespace

RequestLogDb::RequestLogDb(const std::filesystem::path& path) : database_(path) {
    database_.script(kSchema);
}

void RequestLogDb::add(std::span<const std::pair<std::string, RequestRecord>> records) {
    sqlite::Transaction transaction(database_);
    for (const auto& [tenant, record] : records) {
        insert(tenant, record);
        trim();
    }
    transaction.commit();
}

void RequestLogDb::insert(const std::string& tenant, const RequestRecord& record) {
    const double spared =
        static_cast<double>(record.reused_tokens) * prefill_ms_per_token(tenant, record.model).value_or(0);
    const int64_t saved = to_microseconds(std::max(spared - record.restore_ms, 0.0));
    const auto arrival = record.arrival.time_since_epoch();
    const PromptDiff texts = record.difference.value_or(PromptDiff());
    database_.run("INSERT INTO lookups VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                  id_of(tenant), duration_cast<microseconds>(arrival).count(), shortened(record.model),
                  shortened(record.route), int64_t{record.is_finished ? 1 : 0}, record.prompt_tokens,
                  record.reused_tokens, record.read_tokens, record.matched_tokens, record.source,
                  record.reason, to_microseconds(record.restore_ms), to_microseconds(record.prompt_ms), saved,
                  texts.before, texts.sent, texts.known);
    database_.run(R"(
        INSERT INTO minutes VALUES (?, ?, 1, ?, ?, ?) ON CONFLICT DO UPDATE SET
            requests = requests + 1, reused = reused + excluded.reused, read = read + excluded.read,
            saved_time = saved_time + excluded.saved_time)",
                  id_of(tenant), 60 * duration_cast<std::chrono::minutes>(arrival).count(),
                  record.reused_tokens, record.read_tokens, saved);
}

// Drops records so that a busy tenant cannot push out a quiet one, and a run of hits cannot push out the
// misses.
void RequestLogDb::trim() {
    if (database_.integer("SELECT count(*) FROM lookups") > kMaxLookups) {
        database_.run(R"(
            DELETE FROM lookups WHERE id = (
                SELECT min(id) FROM lookups GROUP BY tenant, reason = 'hit' ORDER BY count(*) DESC, 1 LIMIT 1))");
    }
    if (database_.integer("SELECT count(*) FROM minutes") > kMaxMinutes) {
        database_.run(R"(
            DELETE FROM minutes WHERE (tenant, start) = (
                SELECT tenant, min(start) FROM minutes GROUP BY tenant ORDER BY count(*) DESC, 2 LIMIT 1))");
    }
}

std::vector<RequestRecord> RequestLogDb::records(const std::string& tenant) {
    sqlite::Query row = database_.query(R"(
        SELECT arrival, model, route, finished, tokens, reused, read, matched, source, reason,
               restore_time, prompt_time, saved_time, lead, sent, known
        FROM lookups WHERE tenant = ? ORDER BY id DESC)",
                                        id_of(tenant));
    const auto text = [&](int column) { return std::string(row.text(column)); };
    std::vector<RequestRecord> found;
    while (row.next()) {
        found.push_back({.arrival = std::chrono::system_clock::time_point(microseconds(row.integer(0))),
                         .model = text(1),
                         .route = text(2),
                         .is_finished = row.integer(3) != 0,
                         .prompt_tokens = row.integer(4),
                         .reused_tokens = row.integer(5),
                         .read_tokens = row.integer(6),
                         .matched_tokens = row.integer(7),
                         .source = text(8),
                         .reason = text(9),
                         .restore_ms = to_milliseconds(row.integer(10)),
                         .prompt_ms = to_milliseconds(row.integer(11)),
                         .saved_ms = to_milliseconds(row.integer(12))});
        PromptDiff texts{.before = text(13), .sent = text(14), .known = text(15)};
        if (texts.sent != texts.known || !texts.before.empty()) found.back().difference = std::move(texts);
    }
    return found;
}

std::vector<MinuteTotals> RequestLogDb::minutes(const std::string& tenant) {
    sqlite::Query row = database_.query(
        "SELECT start, requests, reused, read, saved_time FROM minutes WHERE tenant = ? ORDER BY start",
        id_of(tenant));
    std::vector<MinuteTotals> found;
    while (row.next()) {
        found.push_back({.start = row.integer(0),
                         .requests = row.integer(1),
                         .reused_tokens = row.integer(2),
                         .read_tokens = row.integer(3),
                         .saved_ms = to_milliseconds(row.integer(4))});
    }
    return found;
}

std::optional<double> RequestLogDb::prefill_ms_per_token(const std::string& tenant,
                                                         const std::string& model) {
    sqlite::Query sums = database_.query(
        "SELECT sum(prompt_time - restore_time), sum(read) FROM lookups WHERE tenant = ? AND model = ? AND "
        "read >= ?",
        id_of(tenant), shortened(model), kMinTimedPrefill);
    if (!sums.next() || sums.integer(1) <= 0) return std::nullopt;
    return to_milliseconds(sums.integer(0)) / static_cast<double>(sums.integer(1));
}

void RequestLogDb::forget_texts(const std::string& tenant) {
    database_.run("UPDATE lookups SET lead = '', sent = '', known = '' WHERE tenant = ?", id_of(tenant));
    database_.script("VACUUM");  // Moving rows between pages leaves copies of their text in free space.
}

void RequestLogDb::clear(const std::optional<std::string>& tenant) {
    if (tenant) {
        database_.run("DELETE FROM lookups WHERE tenant = ?", id_of(*tenant));
        database_.run("DELETE FROM minutes WHERE tenant = ?", id_of(*tenant));
    } else {
        database_.script("DELETE FROM lookups; DELETE FROM minutes");
    }
    database_.script("VACUUM");
}

}  // namespace reprise::app
