#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/file.h"
#include "pages/snapshot.h"
#include "store/record.h"
#include "store/sqlite.h"

namespace reprise::store {

/// A record as the index knows it. Only the file can prove it right.
struct Row {
    int64_t id = 0;
    int64_t above = 0;  ///< The row that has the token before this one's first; zero if none has.
    Label label;
    pages::Rank rank = pages::Rank::interval;  ///< Of a checkpoint.
    uint64_t payload_bytes = 0;
};

/// Which records exist, how they hang together, and when they were used. Processes share it; each thread
/// needs an object of its own. Changes need a transaction. Every call may throw sqlite::Failure.
///
/// The records of all sequences form a radix tree that is never split: a sequence that parts from a
/// record in its middle starts a new one there. A record is found by its entry, the chain key that ends
/// with its first token.
class Index {
public:
    /// Throws Error if the file is of a newer format.
    explicit Index(const std::filesystem::path& path);

    /// Whether this object created the tables, so that no record on disk is accounted for.
    [[nodiscard]] bool is_new() const { return is_new_; }

    [[nodiscard]] sqlite::Transaction begin() { return sqlite::Transaction(database_); }

    std::optional<Row> find(const Key& entry);
    std::vector<Row> checkpoints_below(int64_t id);

    /// The tokens of some record that goes on from token `begin` of row `id`.
    Tokens any_continuation(int64_t id, size_t begin);

    /// The tokens that an evicted record had.
    Tokens find_evicted(const Key& entry);

    /// `charge` is what it takes from the budget. `scope` stands for the model and the tenant.
    int64_t insert(const Key& entry, const Key& scope, const Row& row, uint64_t charge);

    /// Its use and its documents pass to the row above. At most `remembered` evicted rows are kept.
    void remove(const Row& row, size_t remembered);

    void attach(int64_t id, int64_t above);
    void touch(int64_t id, pages::Rank rank = pages::Rank::interval);
    void link_document(const std::string& tenant, const std::string& document, int64_t id);
    void unlink_document(const std::string& tenant, const std::string& document);

    [[nodiscard]] uint64_t charged_bytes();

    /// The leaf to evict next, other than `spared`: the least recently used, and a document's only if
    /// `documents_too` and there is no other.
    std::optional<Row> stalest(int64_t spared, bool documents_too);

    /// Whether a document, or the cells of some sequence, depend on row `id`.
    bool is_needed(int64_t id);

    /// The pins of a scope beyond the `kept` most recently used.
    std::vector<Row> surplus_pins(const Key& scope, size_t kept);

    /// The digest remembered for a file with this stamp.
    std::optional<Key> find_digest(const File::Stamp& stamp);
    void remember_digest(const File::Stamp& stamp, const Key& digest);

private:
    template <class... Args>
    std::vector<Row> rows(const std::string& condition, const Args&... args);

    sqlite::Database database_;
    bool is_new_ = false;
};

}  // namespace reprise::store
