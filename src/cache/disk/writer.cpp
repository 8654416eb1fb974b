#include "cache/disk/writer.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "base/os/machine.h"
#include "cache/checkpoint_policy.h"
#include "cache/disk/budget.h"
#include "cache/disk/claim.h"
#include "kv/packed_state.h"

namespace reprise::disk {
namespace {

using kv::kPageTokens;

// The most that one transaction writes.
constexpr size_t kBatchRecords = 16;
constexpr uint64_t kBatchBytes = 16 * kMiB;

/// The latest end of a record that starts at `begin`, unless its page ends sooner. Most prompts share a BOS
/// token or the start of a chat template, and any prompt that shares a record's first token keeps the whole
/// record from eviction. So the first records are short.
size_t record_limit(size_t begin) {
    size_t end = 1;
    while (end <= begin) end *= 4;
    return end;
}

/// The checkpoints of one path, for cache::least_useful. RAM lowers the priority of a turn's `newest`
/// checkpoints when the conversation goes on. The index does not, so it is done here.
std::vector<cache::CheckpointSite> sites_of(const std::vector<IndexRow>& rows) {
    std::vector<cache::CheckpointSite> sites;
    sites.reserve(rows.size());
    for (const IndexRow& row : rows)
        sites.push_back({.position = row.header.begin, .priority = row.priority});
    size_t newest = 0;
    for (cache::CheckpointSite& site : sites | std::views::reverse) {
        if (site.priority == kv::Priority::newest && ++newest > cache::kNewestPerTurn)
            site.priority = kv::Priority::boundary;
    }
    return sites;
}

uint64_t budget_in_force(Index& index, const DiskLimits& limits) {
    const uint64_t chosen = limits.is_default ? index.chosen_budget() : 0;
    return chosen > 0 ? chosen : limits.bytes;
}

/// Defaults follow the free space, so another process may have had a larger one.
uint64_t room_in_force(Index& index, const DiskLimits& limits) {
    const bool is_default = limits.is_default && index.chosen_budget() == 0;
    return std::max(record_room(budget_in_force(index, limits)), is_default ? index.charged_bytes() : 0);
}

}  // namespace

class Writer::SaveOperation {
public:
    SaveOperation(Writer& writer, const WeakSnapshot& snapshot, ModelId model, const kv::KvSpec& shape,
                  WriterState& state, WriterState::Cursors::Place place)
        : writer_(writer),
          state_(state),
          index_(writer.index_),
          snapshot_(snapshot),
          shape_(shape),
          owner_{
              .model = model, .root = snapshot.root, .tenant = snapshot.scope.tenant, .layout = shape.full},
          hashes_(std::move(place.keys), snapshot.tokens),
          path_(std::move(place.progress).value_or(std::vector<RecordMatch>())) {}

    void run() && {
        if (!is_path_intact()) path_.clear();
        for (bool can_continue = true; can_continue && covered() < snapshot_.tokens.size();) {
            if (!run_batch([&] { can_continue = advance(); })) return;
        }
        for (const WeakSnapshot::Checkpoint& checkpoint : snapshot_.checkpoints) {
            if (checkpoint.position <= covered() && !run_batch([&] { add_checkpoint(checkpoint); })) return;
        }
        if (covered() == snapshot_.tokens.size())
            state_.cursors.put(snapshot_, std::move(hashes_), std::move(path_));
    }

private:
    struct PendingFile {
        IndexRow row;
        kv::PackedState payload;
    };

    [[nodiscard]] size_t covered() const { return path_.empty() ? 0 : path_.back().end; }
    [[nodiscard]] int64_t last_id() const { return path_.empty() ? 0 : path_.back().row.id; }

    /// Another process may have evicted part of the path between two transactions. Eviction starts at the
    /// leaf, so checking the last record is enough.
    bool is_path_intact() { return path_.empty() || index_.has(path_.back().row); }

    /// Commits the rows that `plan` adds, and then writes their files. Returns false if the save must stop.
    bool run_batch(const std::function<void()>& plan) {
        sqlite::Transaction transaction = index_.begin();
        const auto is_invalidated = [&](const DocumentSpan& span) { return index_.is_invalidated(span); };
        if (!is_path_intact() || std::ranges::any_of(snapshot_.documents, is_invalidated)) return false;
        batch_bytes_ = 0;
        plan();
        writer_.evictor_.shrink();  // Records that were there already may have gained marks.
        transaction.commit();
        if (!pending_.empty()) write_files();
        return true;
    }

    void write_files() {
        const std::vector<PendingFile> files = std::exchange(pending_, {});
        sqlite::Transaction transaction = index_.begin();
        for (auto file = files.begin(); file != files.end(); ++file) {
            try {
                if (index_.has(file->row)) writer_.folder_.write(file->row.header, file->payload.parts());
            } catch (const std::exception&) {
                for (; file != files.end(); ++file) {
                    if (index_.has(file->row)) index_.remove(file->row, 0);
                }
                transaction.commit();
                throw;
            }
        }
        transaction.commit();
    }

    /// Skips the records that exist, and adds up to one batch of new ones. Returns false if it cannot go
    /// further.
    bool advance() {
        bool can_continue = true;
        while (can_continue && covered() < snapshot_.tokens.size() && pending_.size() < kBatchRecords &&
               batch_bytes_ < kBatchBytes) {
            can_continue = reuse_record() || add_cells();
        }
        if (!path_.empty()) index_.touch(last_id());
        return can_continue;
    }

    bool reuse_record() {
        std::optional<RecordMatch> match = match_at(index_, hashes_, covered());
        if (!match) return false;
        const bool has_state =
            shape_.full.page_bytes() == 0 || !snapshot_.pages[covered() / kPageTokens].expired();
        if (match->end == covered() ||
            (has_state && (needs_replacing(match->row) || !check_recomputed(*match)))) {
            writer_.folder_.erase(index_, match->row);
            return false;
        }
        if (match->row.above != last_id())
            index_.attach(match->row.id, last_id());  // Its parent was lost to damage.
        extend_path(std::move(*match));
        return true;
    }

    /// Whether a record that a search could not read is permanently unusable. Without this check every save
    /// would mark it as used, and it would never be evicted.
    bool needs_replacing(const IndexRow& row) {
        if (state_.unreadable.empty() || state_.unreadable.erase(row.header.entry()) == 0) return false;
        if (writer_.folder_.load(row, buffer_).status == ReadStatus::ok || !writer_.folder_.is_healthy())
            return false;
        index_.begin_epoch();
        return true;
    }

    /// Tokens that were computed although the index lists them were not read, perhaps because damage before
    /// them or the lack of a checkpoint hid them. Checking them now lets one prefill heal everything. Returns
    /// false if the record is damaged.
    bool check_recomputed(const RecordMatch& match) {
        if (match.end <= snapshot_.first_unsaved) return true;
        const RecordHeader& header = match.row.header;
        batch_bytes_ += match.row.payload_bytes;
        const ReadStatus status = writer_.folder_.load(match.row, buffer_).status;
        if (status == ReadStatus::damaged) {
            index_.begin_epoch();
            return false;
        }
        // The row stays, because another process may be about to write the same file.
        const size_t number = header.begin / kPageTokens;
        const kv::Page page = snapshot_.pages[number].lock();
        if (status == ReadStatus::missing && match.end == header.end() &&
            (page || shape_.full.page_bytes() == 0))
            pending_.push_back(
                {match.row, {shape_.full, page, kv::cells_of(number, header.begin, header.end())}});
        return true;
    }

    bool is_usable(const IndexRow& checkpoint) {
        const ReadStatus status = writer_.folder_.check_size(checkpoint);
        return status != ReadStatus::missing && status != ReadStatus::damaged && !needs_replacing(checkpoint);
    }

    bool add_cells() {
        const size_t begin = covered();
        const size_t number = begin / kPageTokens;
        const kv::Page page = snapshot_.pages[number].lock();
        if (!page && shape_.full.page_bytes() > 0) return false;
        const kv::Cells cells =
            kv::cells_of(number, begin, std::min(record_limit(begin), snapshot_.tokens.size()));
        IndexRow row{.above = last_id(),
                     .header = {.parent = hashes_.at(begin),
                                .begin = begin,
                                .tokens = {std::from_range, hashes_.tokens().subspan(begin, cells.size())}}};
        if (!add(row, kv::PackedState(shape_.full, page, cells))) return false;
        extend_path({.row = std::move(row), .end = begin + cells.size()});
        return true;
    }

    void extend_path(RecordMatch match) {
        for (const DocumentSpan& span : snapshot_.documents) mark_cells(index_, match, span);
        path_.push_back(std::move(match));
    }

    void add_checkpoint(const WeakSnapshot::Checkpoint& wanted) {
        const size_t end = wanted.position;
        IndexRow row{.above = std::ranges::lower_bound(path_, end, {}, &RecordMatch::end)->row.id,
                     .header = {.kind = RecordKind::checkpoint, .parent = hashes_.at(end), .begin = end},
                     .priority = wanted.priority};
        const std::optional<IndexRow> stored = index_.find(row.header.entry());
        const kv::CheckpointRef checkpoint = wanted.state.lock();
        if (stored && stored->header == row.header && (!checkpoint || is_usable(*stored))) {
            row.id = stored->id;
            index_.touch(row.id, row.priority);
            if (stored->above != row.above) index_.attach(row.id, row.above);
        } else {
            if (stored) writer_.folder_.erase(index_, *stored);
            if (!checkpoint || !add(row, kv::PackedState(shape_, checkpoint))) return;
        }
        for (const DocumentSpan& span : snapshot_.documents) mark_checkpoint(index_, row, span);
        if (!pending_.empty()) limit_checkpoints();
    }

    void limit_checkpoints() {
        for (const IndexRow& pin : index_.surplus_pins(snapshot_.root, writer_.limits_.pins))
            writer_.folder_.erase(index_, pin);
        std::vector<IndexRow> rows;
        for (const RecordMatch& match : path_) rows.append_range(checkpoints_in(index_, hashes_, match));
        std::vector<cache::CheckpointSite> sites = sites_of(rows);
        while (sites.size() > writer_.limits_.checkpoints_on_path) {
            const auto victim = static_cast<ptrdiff_t>(cache::least_useful(sites));
            writer_.folder_.erase(index_, rows[victim]);
            rows.erase(rows.begin() + victim);
            sites.erase(sites.begin() + victim);
        }
    }

    /// The role that the row will have once it is marked, and the bytes of it with those marks.
    [[nodiscard]] Evictor::Incoming describe(const IndexRow& row) const {
        Evictor::Incoming incoming{.model = owner_.model, .charge = row.charge(), .path_end = last_id()};
        for (const DocumentSpan& span : snapshot_.documents) {
            const bool is_part = belongs_to(row, span);
            if (is_part) incoming.charge += kMarkBytes;
            if (span.is_stored && span.begin < row.header.end())
                incoming.role =
                    std::max(incoming.role, is_part ? cache::Role::document : cache::Role::follow_up);
        }
        return incoming;
    }

    bool add(IndexRow& row, kv::PackedState payload) {
        row.payload_bytes = payload.bytes();
        const Evictor::Incoming incoming = describe(row);
        if (!writer_.evictor_.make_room(incoming)) return false;
        row.id = index_.insert(owner_, row, incoming.role);
        batch_bytes_ += payload.bytes();
        pending_.push_back({.row = row, .payload = std::move(payload)});
        return true;
    }

    Writer& writer_;
    WriterState& state_;
    Index& index_;
    const WeakSnapshot& snapshot_;
    const kv::KvSpec& shape_;
    RecordOwner owner_;
    PrefixHashes hashes_;
    std::vector<RecordMatch> path_;
    std::vector<PendingFile> pending_;
    std::vector<std::byte> buffer_;
    uint64_t batch_bytes_ = 0;  ///< Checked or to be written in this batch.
};

void WriterState::note_unreadable(const std::vector<IndexRow>& rows) {
    constexpr size_t kMaxKeys = 65536;  // A key that is dropped is noted again by the next search for it.
    if (unreadable.size() > kMaxKeys) unreadable.clear();
    for (const IndexRow& row : rows) unreadable.insert(row.header.entry());
}

Writer::Writer(const CacheFolder& folder, Index& index, const DiskLimits& limits)
    : folder_(folder),
      index_(index),
      limits_(limits),
      budget_(budget_in_force(index, limits)),
      evictor_(folder, index, room_in_force(index, limits), remembered_evictions(budget_)) {}

void Writer::save(const WeakSnapshot& snapshot, ModelId model, const kv::KvSpec& shape, WriterState& state) {
    apply_budget();
    SaveOperation(*this, snapshot, model, shape, state, state.cursors.take(snapshot)).run();
}

// Checks again under the lock: a reader may have looked after another process committed a row, but before it
// wrote the file.
void Writer::remove_lost(std::vector<IndexRow> rows) {
    std::vector<std::byte> buffer;
    const auto is_lost = [&](const IndexRow& row) {
        const ReadStatus status = folder_.load(row, buffer).status;
        return status == ReadStatus::missing || status == ReadStatus::damaged;
    };
    std::erase_if(rows, std::not_fn(is_lost));
    sqlite::Transaction transaction = index_.begin();
    for (const IndexRow& row : rows) {
        if (index_.has(row) && is_lost(row)) folder_.erase(index_, row);
    }
    index_.begin_epoch();
    transaction.commit();
}

size_t Writer::remove_sequence(const Key& root, TokenSpan tokens, size_t kept) {
    const PrefixHashes hashes(root, tokens);
    sqlite::Transaction transaction = index_.begin();
    std::vector<RecordMatch> path = walk(index_, hashes, 0);
    for (; !path.empty(); path.pop_back()) {
        const auto& [row, end] = path.back();
        if (row.header.begin < kept || end < row.header.end() || index_.is_needed(row.id)) break;
        for (const IndexRow& checkpoint : index_.child_checkpoints_of(row.id))
            folder_.erase(index_, checkpoint);
        folder_.erase(index_, row);
    }
    transaction.commit();
    return path.empty() ? 0 : path.back().end;
}

void Writer::drop_abandoned_answer(const Key& root, TokenSpan prompt) {
    const PrefixHashes hashes(root, prompt);
    sqlite::Transaction transaction = index_.begin();
    const std::vector<RecordMatch> path = walk(index_, hashes, 0);
    if (path.empty() || path.back().end == prompt.size()) return;
    const std::vector<IndexRow> beyond = checkpoints_beyond(index_, path.back(), cache::kNewestPerTurn);
    if (cache::is_abandoned_answer(
            std::ranges::to<std::vector>(beyond | std::views::transform(&IndexRow::priority)))) {
        for (const IndexRow& row : beyond) folder_.erase(index_, row);
    }
    transaction.commit();
}

std::vector<Key> Writer::claim(const DocumentClaim& claim) {
    sqlite::Transaction transaction = index_.begin();
    if (index_.is_invalidated(claim.span)) return {};
    std::vector<Key> roots = mark_claim(index_, claim);
    evictor_.shrink();
    transaction.commit();
    return roots;
}

void Writer::apply_budget() {
    if (evictor_.is_over_room()) {
        sqlite::Transaction transaction = index_.begin();
        folder_.erase_unfinished();
        evictor_.shrink();
        transaction.commit();
    }
    if (limits_.is_default || index_.opened_read_only() || index_.chosen_budget() == budget_) return;
    sqlite::Transaction transaction = index_.begin();
    index_.choose_budget(budget_);
    transaction.commit();
}

}  // namespace reprise::disk
