#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/os/env.h"

struct sqlite3;
struct sqlite3_stmt;

/// A thin wrapper around SQLite. Only one thread at a time may use a Database and its queries.
namespace reprise::sqlite {

/// What every call here throws. The message names the file.
class DatabaseError : public Error {
public:
    enum class Cause : uint8_t {
        io_error,  ///< The file is locked, or a system call failed. Its content may be intact.
        full,      ///< The disk is full, or the user's quota is used up.
        read_only,
        schema_mismatch,  ///< The schema or its values are not what the statement expects.
        damage,           ///< The file is corrupt, or is not a database.
    };

    DatabaseError(const std::string& message, Cause cause)
        : Error(ErrorKind::unavailable, message), cause_(cause) {}

    [[nodiscard]] Cause cause() const { return cause_; }

private:
    Cause cause_;
};

/// For binding a plain value as a blob.
template <class T>
std::span<const std::byte> blob_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
}

/// A running statement. The texts and blobs that it returns are valid until the next row.
class Query {
public:
    /// Moves to the next row, if there is one.
    bool next();

    [[nodiscard]] int64_t integer(int column) const;
    [[nodiscard]] std::string_view text(int column) const;
    [[nodiscard]] std::span<const std::byte> blob(int column) const;

    /// A blob as an array or a plain struct. A short blob is padded with zeros.
    template <class T>
    [[nodiscard]] T plain(int column) const {
        T value{};
        const std::span<const std::byte> bytes = blob(column);
        std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof value)),
                          std::as_writable_bytes(std::span(&value, 1)).begin());
        return value;
    }

    /// A blob as a list of plain values.
    template <class T>
    [[nodiscard]] std::vector<T> list(int column) const {
        const std::span<const std::byte> bytes = blob(column);
        std::vector<T> values(bytes.size() / sizeof(T));
        std::ranges::copy(bytes.first(values.size() * sizeof(T)),
                          std::as_writable_bytes(std::span(values)).begin());
        return values;
    }

private:
    friend class Database;
    explicit Query(sqlite3_stmt* statement);
    void bind(int index, int64_t value);
    void bind(int index, std::string_view value);
    void bind(int index, std::span<const std::byte> value);

    std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;  ///< Reset, not freed, at the end.
};

/// The path of a database that has no file.
inline constexpr const char* kInMemory = ":memory:";

inline constexpr std::chrono::milliseconds kBusyTimeout{5000};

class Database {
public:
    /// Opens the file, or creates it readable only by its owner. Calls wait up to `timeout` for other
    /// connections' locks.
    explicit Database(const std::filesystem::path& path, std::chrono::milliseconds timeout = kBusyTimeout,
                      Env& env = Env::system());

    /// Whether the file could not be opened for writing, in which case SQLite falls back to reading.
    [[nodiscard]] bool opened_read_only() const { return opened_read_only_; }

    /// Reads all of the file, and throws if any of it is corrupt.
    void check_integrity();

    /// Runs any number of statements that have no parameters.
    void script(const char* sql);

    /// Starts a statement with copies of `args` as its parameters. It is prepared once and kept, so
    /// only one Query for each `sql` may be alive.
    template <class... Args>
    [[nodiscard]] Query query(std::string_view sql, const Args&... args) {
        Query statement(prepare(sql));
        [[maybe_unused]] int index = 0;  // NOLINT(misc-const-correctness): there may be no args.
        (statement.bind(++index, args), ...);
        return statement;
    }

    /// Runs a statement to its end.
    template <class... Args>
    void run(std::string_view sql, const Args&... args) {
        for (Query statement = query(sql, args...); statement.next();) {
        }
    }

    /// The first column of the first row, or zero if there is none.
    template <class... Args>
    int64_t integer(std::string_view sql, const Args&... args) {
        Query statement = query(sql, args...);
        return statement.next() ? statement.integer(0) : 0;
    }

private:
    friend class Transaction;
    sqlite3_stmt* prepare(std::string_view sql);

    std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
    std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>, std::less<>> statements_;
    bool opened_read_only_ = false;
};

/// Holds the database's write lock, and rolls back unless it was committed.
class Transaction {
public:
    explicit Transaction(Database& database);
    Transaction(const Transaction&) = delete;
    Transaction& operator=(const Transaction&) = delete;
    ~Transaction();

    void commit();

private:
    Database& database_;
};

}  // namespace reprise::sqlite
