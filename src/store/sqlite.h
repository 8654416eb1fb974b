#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/error.h"

struct sqlite3;
struct sqlite3_stmt;

/// A thin cover over SQLite. A Database and its queries belong to one thread at a time.
namespace reprise::sqlite {

/// What every call here throws. The message names the file.
class Failure : public Error {
public:
    Failure(const std::string& message, bool damaged)
        : Error(Fault::unavailable, message), damaged_(damaged) {}

    /// Whether the file is corrupt or no database, as against busy, full or unreadable.
    [[nodiscard]] bool damaged() const { return damaged_; }

private:
    bool damaged_;
};

/// A running statement. Texts and blobs that it returns last until the next row.
class Query {
public:
    /// Moves to the next row, if there is one.
    bool next();

    [[nodiscard]] int64_t integer(int column) const;
    [[nodiscard]] std::string_view text(int column) const;
    [[nodiscard]] std::span<const std::byte> blob(int column) const;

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

class Database {
public:
    /// Opens the file or creates it, for its owner alone. Waits a few seconds for other processes' locks.
    explicit Database(const std::filesystem::path& path);

    /// Switches to write-ahead logging, also while other processes are doing the same.
    void use_write_ahead_log();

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
