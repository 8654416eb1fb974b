#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "pages/snapshot.h"
#include "store/folder.h"

namespace reprise::store {

struct DiskLimits {
    uint64_t bytes = 0;  ///< Of the whole folder, over all models and processes.
    size_t checkpoints_on_path = 32;
    size_t pins = std::numeric_limits<size_t>::max();  ///< Of one model and scope.
};

/// A Snapshot that does not keep its state alive. What is gone when its turn comes is not written.
struct WeakSnapshot {
    WeakSnapshot() = default;
    explicit WeakSnapshot(const pages::Snapshot& snapshot);

    struct Checkpoint {
        size_t position;
        std::weak_ptr<const pages::Checkpoint> state;
        pages::Rank rank;
    };

    Scope scope;
    Tokens tokens;
    std::vector<std::weak_ptr<std::byte>> pages;
    std::vector<Checkpoint> checkpoints;
    std::vector<pages::Snapshot::Document> documents;
};

/// Changes the folder, within its limits. Each record is a transaction of its own, in which room is made
/// first, so the budget holds at every moment and other processes get their turn.
class Writer {
public:
    Writer(const Folder& folder, Index& index, const DiskLimits& limits);

    /// Writes what the folder lacks of `snapshot` under the key `root`, from the start and as far as there
    /// is room, and marks it as used.
    void save(const Key& root, const WeakSnapshot& snapshot, const pages::Shape& shape);

    /// Removes records that could not be read.
    void remove(const std::vector<Row>& rows);

    /// Removes the records of `tokens`, from their end back to the first that anything else depends on.
    /// The first `kept` tokens stay in any case.
    void remove_sequence(const Key& root, TokenSpan tokens, size_t kept);

    /// Evicts until the folder is within its budget.
    void shrink();

private:
    class Saving;

    /// Evicts anything but the path to row `spared`, until `charge` more bytes fit. False if they cannot.
    bool make_room(uint64_t charge, int64_t spared, bool documents_too);
    void erase(const Row& row, size_t remembered);

    const Folder& folder_;
    Index& index_;
    DiskLimits limits_;
    size_t remembered_;     ///< Evicted rows that stay, to explain misses.
    uint64_t record_room_;  ///< The budget, less what the index takes besides its rows of records.
};

}  // namespace reprise::store
