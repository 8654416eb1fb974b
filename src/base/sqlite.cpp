#include "base/sqlite.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <cerrno>

namespace reprise::sqlite {
namespace {

/// The errno of a failed read of the database file, or zero. SQLite reports these three as corruption, even
/// though the same read may succeed later.
int read_error_of(sqlite3* connection) {
    int error = 0;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_LAST_ERRNO, &error);
    return error == EIO || error == ENXIO || error == ERANGE ? error : 0;
}

/// Throws for what SQLite calls corruption: as an I/O error if a failed read explains it.
[[noreturn]] void fail_corrupt(sqlite3* connection, const std::string& file, const std::string& problem) {
    if (const int error = read_error_of(connection); error != 0)
        throw DatabaseError(IoError("read", file, error).what(), DatabaseError::Cause::io_error);
    throw DatabaseError(fmt::format("{}: {}", file, problem), DatabaseError::Cause::damage);
}

DatabaseError::Cause cause_of(sqlite3* connection) {
    const int system_error = sqlite3_system_errno(connection);
    switch (sqlite3_errcode(connection)) {
        case SQLITE_FULL:
            return DatabaseError::Cause::full;
        case SQLITE_IOERR:
        case SQLITE_CANTOPEN:
            return system_error == ENOSPC || system_error == EDQUOT ? DatabaseError::Cause::full
                                                                    : DatabaseError::Cause::io_error;
        case SQLITE_NOTADB:
            return DatabaseError::Cause::damage;
        case SQLITE_ERROR:
        case SQLITE_CONSTRAINT:
        case SQLITE_MISMATCH:
            return DatabaseError::Cause::schema_mismatch;
        case SQLITE_READONLY:
            // An interrupted transaction cannot be rolled back if the file could not be opened for writing.
            return sqlite3_extended_errcode(connection) == SQLITE_READONLY_ROLLBACK
                       ? DatabaseError::Cause::io_error
                       : DatabaseError::Cause::read_only;
        default:
            return DatabaseError::Cause::io_error;
    }
}

[[noreturn]] void fail(sqlite3* connection, const std::string& file) {
    if (sqlite3_errcode(connection) == SQLITE_CORRUPT)
        fail_corrupt(connection, file, sqlite3_errmsg(connection));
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

// A null pointer would bind NULL, so empty texts and blobs are given a non-null one.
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

Database::Database(const std::filesystem::path& path, std::chrono::milliseconds timeout, Env& env)
    : connection_(nullptr, sqlite3_close_v2) {
    const char* vfs = path == kInMemory ? nullptr : env.prepare_database(path);
    if (sqlite3_open_v2(path.c_str(), std::out_ptr(connection_),
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, vfs) != SQLITE_OK) {
        fail(connection_.get(), path.string());
    }
    opened_read_only_ = sqlite3_db_readonly(connection_.get(), "main") == 1;
    sqlite3_busy_timeout(connection_.get(), static_cast<int>(timeout.count()));
}

void Database::check_integrity() {
    Query result = query("PRAGMA integrity_check(1)");
    if (result.next() && result.text(0) == "ok") return;
    fail_corrupt(connection_.get(), sqlite3_db_filename(connection_.get(), "main"),
                 "the database is damaged");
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
