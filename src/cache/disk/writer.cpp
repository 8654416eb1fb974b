#include "cache/disk/writer.h"

#include <algorithm>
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
    constexpr size_t kNewestPerTurn = 3;  // The generation prompt, the prompt's end and the answer's end.
    std::vector<cache::CheckpointSite> sites;
    sites.reserve(rows.size());
    for (const IndexRow& row : rows)
        sites.push_back({.position = row.header.begin, .priority = row.priority});
    size_t newest = 0;
    for (cache::CheckpointSite& site : sites | std::views::reverse) {
        if (site.priority == kv::Priority::newest && ++newest > kNewestPerTurn)
            site.priority = kv::Priority::boundary;
    }
    return sites;
}

}  // namespace

class Writer::SaveOperation {
public:
    SaveOperation(Writer& writer, const WeakSnapshot& snapshot, const kv::KvSpec& shape, WriterState& state,
                  WriterState::Cursors::Place place)
        : writer_(writer),
          state_(state),
          index_(writer.index_),
          snapshot_(snapshot),
          shape_(shape),
          owner_{.root = snapshot.root, .tenant = snapshot.scope.tenant, .layout = shape.full},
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
        plan();
        transaction.commit();
        if (!pending_.empty()) write_files();
        return true;
    }

    void write_files() {
        const std::vector<PendingFile> files = std::exchange(pending_, {});
        pending_bytes_ = 0;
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
               pending_bytes_ < kBatchBytes) {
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
        if (match->end == covered() || (has_state && needs_replacing(match->row))) {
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
        std::vector<std::byte> buffer;
        if (writer_.folder_.load(row, buffer).status == ReadStatus::ok || !writer_.folder_.is_healthy())
            return false;
        index_.begin_epoch();
        return true;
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
        if (stored && stored->header == row.header && !(checkpoint && needs_replacing(*stored))) {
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

    /// Only a document's state may evict another document's.
    bool add(IndexRow& row, kv::PackedState payload) {
        row.payload_bytes = payload.bytes();
        const bool is_document = std::ranges::any_of(snapshot_.documents, [&](const DocumentSpan& span) {
            return span.is_stored && row.header.begin < span.end;
        });
        if (!writer_.make_room(row.charge(), last_id(), is_document)) return false;
        row.id = index_.insert(owner_, row);
        pending_bytes_ += payload.bytes();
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
    uint64_t pending_bytes_ = 0;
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
      remembered_(remembered_evictions(limits.bytes)),
      record_room_(record_room(limits.bytes)) {}

void Writer::save(const WeakSnapshot& snapshot, const kv::KvSpec& shape, WriterState& state) {
    SaveOperation(*this, snapshot, shape, state, state.cursors.take(snapshot)).run();
}

// Checks each again: a reader may have looked after another process committed a row, but before it wrote the
// file.
void Writer::remove_lost(const std::vector<IndexRow>& rows) {
    std::vector<std::byte> buffer;
    sqlite::Transaction transaction = index_.begin();
    for (const IndexRow& row : rows) {
        if (!index_.has(row)) continue;
        const ReadStatus status = folder_.load(row, buffer).status;
        if (status == ReadStatus::missing || status == ReadStatus::damaged) folder_.erase(index_, row);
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

void Writer::shrink() {
    if (index_.charged_bytes() <= record_room_) return;
    sqlite::Transaction transaction = index_.begin();
    folder_.erase_unfinished();
    make_room(0, 0, true);
    transaction.commit();
}

bool Writer::make_room(uint64_t charge, int64_t spared, bool documents_too) {
    if (charge > record_room_) return false;
    while (index_.charged_bytes() + charge > record_room_) {
        const std::optional<IndexRow> victim = index_.eviction_candidate(spared, documents_too);
        if (!victim) return false;
        folder_.erase(index_, *victim, remembered_);
    }
    return true;
}

}  // namespace reprise::disk
