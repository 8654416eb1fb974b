#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <set>
#include <vector>

#include "cache/disk/folder.h"
#include "cache/disk/save_cursors.h"
#include "cache/disk/walk.h"

namespace reprise::disk {

struct DiskLimits {
    uint64_t bytes = 0;  ///< For the whole folder, over all models and processes. Zero disables it.
    size_t checkpoints_on_path = 32;
    size_t pins = std::numeric_limits<size_t>::max();  ///< For each model and scope.
};

/// What one process's writer remembers from one Writer to the next.
struct WriterState {
    using Cursors = SaveCursors<std::vector<RecordMatch>>;
    Cursors cursors;

    /// The keys of records that a search could not read. The next save that has their state checks them
    /// again, and replaces those that are permanently unreadable.
    std::set<Key> unreadable;

    void note_unreadable(const std::vector<IndexRow>& rows);
};

/// Adds, removes and evicts records. It uses short transactions, each of which makes room before it writes,
/// so the budget holds at every moment and other processes are not locked out for long.
class Writer {
public:
    Writer(const CacheFolder& folder, Index& index, const DiskLimits& limits);

    /// Writes the parts of `snapshot` that are not stored yet, from its start and as far as there is room,
    /// and marks it as recently used. A snapshot that contains an invalidated document is not written.
    void save(const WeakSnapshot& snapshot, const kv::KvSpec& shape, WriterState& state);

    /// Removes those of the records that are still missing or damaged.
    void remove_lost(const std::vector<IndexRow>& rows);

    /// Removes the records of `tokens`, from the end back to the first one that something else depends on.
    /// The first `kept` tokens always stay. Returns how many tokens stay.
    size_t remove_sequence(const Key& root, TokenSpan tokens, size_t kept);

    /// Evicts until the folder is within its budget.
    void shrink();

private:
    class SaveOperation;

    /// Evicts anything but the path to row `spared`, until `charge` more bytes fit. Returns false if they
    /// cannot.
    bool make_room(uint64_t charge, int64_t spared, bool documents_too);

    const CacheFolder& folder_;
    Index& index_;
    DiskLimits limits_;
    size_t remembered_;     ///< How many evicted records to remember, to explain misses.
    uint64_t record_room_;  ///< The budget, less the folder's fixed overhead.
};

}  // namespace reprise::disk
