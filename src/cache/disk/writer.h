#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "cache/disk/folder.h"
#include "cache/disk/save_cursors.h"
#include "cache/disk/walk.h"

namespace reprise::disk {

struct DiskLimits {
    uint64_t bytes = 0;  ///< Of the whole folder, over all models and processes. Zero is off.
    size_t checkpoints_on_path = 32;
    size_t pins = std::numeric_limits<size_t>::max();  ///< Of one model and scope.
};

/// Changes the folder, within its limits. It works in short transactions, in which room is made first, so the
/// budget holds at every moment and other processes get their turn.
class Writer {
public:
    using Paths = SaveCursors<std::vector<RecordMatch>>;

    Writer(const CacheFolder& folder, Index& index, const DiskLimits& limits);

    /// Writes what the folder lacks of `snapshot`, from the start and as far as there is room, and marks it
    /// as used. A snapshot with a retired document is not written.
    void save(const WeakSnapshot& snapshot, const kv::KvSpec& shape, Paths& paths);

    /// Removes those of the records that still cannot be read.
    void remove(const std::vector<IndexRow>& rows);

    /// Removes the records of `tokens`, from their end back to the first that anything else depends on.
    /// The first `kept` tokens stay in any case. Returns how many stay.
    size_t remove_sequence(const Key& root, TokenSpan tokens, size_t kept);

    /// Evicts until the folder is within its budget.
    void shrink();

private:
    class Saving;

    /// Evicts anything but the path to row `spared`, until `charge` more bytes fit. False if they cannot.
    bool make_room(uint64_t charge, int64_t spared, bool documents_too);

    const CacheFolder& folder_;
    Index& index_;
    DiskLimits limits_;
    size_t remembered_;     ///< Evicted rows that stay, to explain misses.
    uint64_t record_room_;  ///< The budget, less what the folder holds besides records and their rows.
};

}  // namespace reprise::disk
