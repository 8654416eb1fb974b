#include "base/sqlite.h"

#include <fmt/format.h>
#include <sqlite3.h>
#include <sys/stat.h>

#include <cerrno>

namespace reprise::sqlite {
namespace {

DatabaseError::Cause cause_of(sqlite3* connection) {
    const int system_error = sqlite3_system_errno(connection);
    switch (sqlite3_errcode(connection)) {
        case SQLITE_FULL:
            return DatabaseError::Cause::full;
        case SQLITE_IOERR:
        case SQLITE_CANTOPEN:
            return system_error == ENOSPC || system_error == EDQUOT ? DatabaseError::Cause::full
                                                                    : DatabaseError::Cause::circumstance;
        case SQLITE_CORRUPT:
        case SQLITE_NOTADB:
            return DatabaseError::Cause::damage;
        case SQLITE_ERROR:
        case SQLITE_CONSTRAINT:
        case SQLITE_MISMATCH:
            return DatabaseError::Cause::misfit;
        case SQLITE_READONLY:
            return DatabaseError::Cause::read_only;
        default:
            return DatabaseError::Cause::circumstance;
    }
}

[[noreturn]] void fail(sqlite3* connection, std::string_view file) {
    throw DatabaseError(fmt::format("{}: {}", file, sqlite3_errmsg(connection)), cause_of(connection));
}

void check(sqlite3* connection, int code) {
    if (code != SQLITE_OK) fail(connection, sqlite3_db_filename(connection, "main"));
}

}  // namespace

Query::Query(sqlite3_stmt* statement) : statement_(statement, sqlite3_reset) {}

bool Query::next() {
    const int code = sqlite3_step(statement_.get());
    if (code != SQLITE_ROW && code != SQLITE_DONE) check(sqlite3_db_handle(statement_.get()), code);
    return code == SQLITE_ROW;
}

int64_t Query::integer(int column) const {
    return sqlite3_column_int64(statement_.get(), column);
}

std::string_view Query::text(int column) const {
    const std::span<const std::byte> bytes = blob(column);
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::span<const std::byte> Query::blob(int column) const {
    const auto* data = static_cast<const std::byte*>(sqlite3_column_blob(statement_.get(), column));
    return {data, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Query::bind(int index, int64_t value) {
    check(sqlite3_db_handle(statement_.get()), sqlite3_bind_int64(statement_.get(), index, value));
}

// A null pointer would bind NULL, so empty texts and blobs get one that is not.
void Query::bind(int index, std::string_view value) {
    check(sqlite3_db_handle(statement_.get()),
          sqlite3_bind_text64(statement_.get(), index, value.empty() ? "" : value.data(), value.size(),
                              SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Query::bind(int index, std::span<const std::byte> value) {
    const void* data = value.empty() ? static_cast<const void*>("") : value.data();
    check(sqlite3_db_handle(statement_.get()),
          sqlite3_bind_blob64(statement_.get(), index, data, value.size(), SQLITE_TRANSIENT));
}

Database::Database(const std::filesystem::path& path, std::chrono::milliseconds timeout)
    : connection_(nullptr, sqlite3_close_v2) {
    // SQLite would create a file that all can read, and its journals copy that mode. Opening the file
    // here instead would drop the locks that this process holds on it.
    if (path != kInMemory) ::mknod(path.c_str(), S_IFREG | S_IRUSR | S_IWUSR, 0);
    if (sqlite3_open_v2(path.c_str(), std::out_ptr(connection_),
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                        nullptr) != SQLITE_OK) {
        fail(connection_.get(), path.string());
    }
    sqlite3_busy_timeout(connection_.get(), static_cast<int>(timeout.count()));
}

void Database::check_integrity() {
    Query verdict = query("PRAGMA integrity_check(1)");
    if (verdict.next() && verdict.text(0) == "ok") return;
    throw DatabaseError(
        fmt::format("{}: the database is damaged", sqlite3_db_filename(connection_.get(), "main")),
        DatabaseError::Cause::damage);
}

void Database::script(const char* sql) {
    check(connection_.get(), sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr));
}

sqlite3_stmt* Database::prepare(std::string_view sql) {
    if (const auto found = statements_.find(sql); found != statements_.end()) return found->second.get();
    sqlite3_stmt* statement = nullptr;
    check(connection_.get(), sqlite3_prepare_v3(connection_.get(), sql.data(), static_cast<int>(sql.size()),
                                                SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
    statements_.try_emplace(std::string(sql), statement, sqlite3_finalize);
    return statement;
}

Transaction::Transaction(Database& database) : database_(database) {
    database_.run("BEGIN IMMEDIATE");
}

Transaction::~Transaction() {
    sqlite3* connection = database_.connection_.get();
    if (sqlite3_get_autocommit(connection) == 0)
        sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
}

void Transaction::commit() {
    database_.run("COMMIT");
}

}  // namespace reprise::sqlite
