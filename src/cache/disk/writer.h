#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <set>
#include <vector>

#include "cache/disk/evictor.h"
#include "cache/disk/folder.h"
#include "cache/disk/save_cursors.h"
#include "cache/disk/walk.h"

namespace reprise::disk {

struct DiskLimits {
    uint64_t bytes = 0;  ///< For the whole folder, over all models and processes. Zero disables it.

    /// Whether `bytes` is a default and not the user's choice. A choice is kept in the index, and overrides
    /// the default of any process. A default never makes the folder smaller than it is.
    bool is_default = false;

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
    void save(const WeakSnapshot& snapshot, ModelId model, const kv::KvSpec& shape, WriterState& state);

    /// Removes those of the records that are missing or damaged.
    void remove_lost(std::vector<IndexRow> rows);

    /// Removes the records of `tokens`, from the end back to the first one that something else depends on.
    /// The first `kept` tokens always stay. Returns how many tokens stay.
    size_t remove_sequence(const Key& root, TokenSpan tokens, size_t kept);

    /// Removes the checkpoints of the sequence from which `prompt` diverges, if cache::is_abandoned_answer().
    void drop_abandoned_answer(const Key& root, TokenSpan prompt);

    /// Marks the records that quote a document, and makes room for the marks. See mark_claim().
    std::vector<Key> claim(const DocumentClaim& claim);

    /// Evicts until the folder is within its budget, and records that budget if the user chose it.
    void apply_budget();

    /// The budget that is in force.
    [[nodiscard]] uint64_t budget() const { return budget_; }

private:
    class SaveOperation;

    const CacheFolder& folder_;
    Index& index_;
    DiskLimits limits_;
    uint64_t budget_;
    Evictor evictor_;
};

}  // namespace reprise::disk
