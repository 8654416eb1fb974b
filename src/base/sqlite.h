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

struct sqlite3;
struct sqlite3_stmt;

/// A thin cover over SQLite. A Database and its queries belong to one thread at a time.
namespace reprise::sqlite {

/// What every call here throws. The message names the file.
class DatabaseError : public Error {
public:
    enum class Cause : uint8_t {
        circumstance,  ///< The file is busy, or the disk is failing.
        full,          ///< The disk is, or the user's quota.
        read_only,
        misfit,  ///< The tables or their values are not as the statement expects.
        damage,  ///< The file is corrupt, or no database.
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

/// A running statement. Texts and blobs that it returns last until the next row.
class Query {
public:
    /// Moves to the next row, if there is one.
    bool next();

    [[nodiscard]] int64_t integer(int column) const;
    [[nodiscard]] std::string_view text(int column) const;
    [[nodiscard]] std::span<const std::byte> blob(int column) const;

    /// A blob as an array or a plain struct. Bytes that it lacks are zero.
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
    /// Opens the file or creates it, for its owner alone. Waits up to `timeout` for others' locks.
    explicit Database(const std::filesystem::path& path, std::chrono::milliseconds timeout = kBusyTimeout);

    /// Reads all of the file, and throws if any of it is corrupt.
    void check_integrity();

    /// Runs any number of statements that have no parameters.
    void script(const char* sql);

    /// Starts a statement with copies of `args` as its parameters. It is prepared once and kept, so
    /// only one Query for each `sql` may be alive.
    template <class... Args>
    [[nodiscard]] Query query(std::string_view sql, const Args&... args) {
        Query started(prepare(sql));
        [[maybe_unused]] int index = 0;  // NOLINT(misc-const-correctness): there may be no args.
        (started.bind(++index, args), ...);
        return started;
    }

    /// Runs a statement to its end.
    template <class... Args>
    void run(std::string_view sql, const Args&... args) {
        for (Query started = query(sql, args...); started.next();) {
        }
    }

    /// The first column of the first row, or zero if there is none.
    template <class... Args>
    int64_t integer(std::string_view sql, const Args&... args) {
        Query started = query(sql, args...);
        return started.next() ? started.integer(0) : 0;
    }

private:
    friend class Transaction;
    sqlite3_stmt* prepare(std::string_view sql);

    std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
    std::map<std::string, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>, std::less<>> statements_;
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
