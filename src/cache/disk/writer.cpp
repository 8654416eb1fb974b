#include "cache/disk/writer.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/os/machine.h"
#include "cache/checkpoint_policy.h"
#include "cache/disk/claim.h"
#include "cache/disk/maintenance.h"
#include "kv/packed_state.h"

namespace reprise::disk {
namespace {

using kv::kPageTokens;

constexpr uint64_t kEvictedRowBytes = 512;
constexpr uint64_t kIndexBytes = uint64_t{128} * 1024;  // Its small tables and its journal.

// The most that one transaction writes.
constexpr size_t kRoundRecords = 16;
constexpr uint64_t kRoundBytes = 16 * kMiB;

/// Where a record that starts at `begin` must end, if its page does not end sooner. Most prompts share a
/// start token or a template's head, and whoever shares a record's first token keeps all of it on disk. So
/// the first records are short.
size_t record_limit(size_t begin) {
    size_t end = 1;
    while (end <= begin) end *= 4;
    return end;
}

}  // namespace

class Writer::Saving {
public:
    Saving(Writer& writer, const WeakSnapshot& snapshot, const kv::KvSpec& shape, WriterState& state,
           WriterState::Cursors::Place place)
        : writer_(writer),
          state_(state),
          index_(writer.index_),
          snapshot_(snapshot),
          shape_(shape),
          owner_{.root = snapshot.root, .tenant = snapshot.scope.tenant, .layout = shape.full},
          chain_(std::move(place.keys), snapshot.tokens),
          path_(std::move(place.progress).value_or(std::vector<RecordMatch>())) {}

    void run() && {
        if (!is_path_intact()) path_.clear();
        for (bool goes_on = true; goes_on && covered() < snapshot_.tokens.size();) {
            if (!round([&] { goes_on = advance(); })) return;
        }
        for (const WeakSnapshot::Checkpoint& checkpoint : snapshot_.checkpoints) {
            if (checkpoint.position <= covered() && !round([&] { add_checkpoint(checkpoint); })) return;
        }
        if (covered() == snapshot_.tokens.size())
            state_.cursors.put(snapshot_, std::move(chain_), std::move(path_));
    }

private:
    struct Unwritten {
        IndexRow row;
        kv::PackedState payload;
    };

    [[nodiscard]] size_t covered() const { return path_.empty() ? 0 : path_.back().end; }
    [[nodiscard]] int64_t last_id() const { return path_.empty() ? 0 : path_.back().row.id; }

    /// Another process may have evicted from the path between two transactions, starting with its end.
    bool is_path_intact() { return path_.empty() || index_.has(path_.back().row); }

    /// Commits the rows that `plan` adds, and then writes their files. False if the save must end.
    bool round(const std::function<void()>& plan) {
        sqlite::Transaction transaction = index_.begin();
        const auto is_retired = [&](const DocumentSpan& span) { return index_.is_retired(span); };
        if (!is_path_intact() || std::ranges::any_of(snapshot_.documents, is_retired)) return false;
        plan();
        transaction.commit();
        if (!unwritten_.empty()) write_files();
        return true;
    }

    void write_files() {
        const std::vector<Unwritten> files = std::exchange(unwritten_, {});
        unwritten_bytes_ = 0;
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

    /// Passes over the records that exist, and adds a round's worth that do not. False if it cannot.
    bool advance() {
        bool is_possible = true;
        while (is_possible && covered() < snapshot_.tokens.size() && unwritten_.size() < kRoundRecords &&
               unwritten_bytes_ < kRoundBytes) {
            is_possible = pass_record() || add_cells();
        }
        if (!path_.empty()) index_.touch(last_id());
        return is_possible;
    }

    bool pass_record() {
        std::optional<RecordMatch> piece = piece_at(index_, chain_, covered());
        if (!piece) return false;
        const bool has_state =
            shape_.full.page_bytes() == 0 || !snapshot_.pages[covered() / kPageTokens].expired();
        if (piece->end == covered() || (has_state && needs_replacing(piece->row))) {
            writer_.folder_.erase(index_, piece->row);
            return false;
        }
        if (piece->row.above != last_id())
            index_.attach(piece->row.id, last_id());  // It lost its own to damage.
        extend_path(std::move(*piece));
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
                     .header = {.parent = chain_.at(begin),
                                .begin = begin,
                                .tokens = {std::from_range, chain_.tokens().subspan(begin, cells.size())}}};
        if (!add(row, kv::PackedState(shape_.full, page, cells))) return false;
        extend_path({.row = std::move(row), .end = begin + cells.size()});
        return true;
    }

    void extend_path(RecordMatch piece) {
        for (const DocumentSpan& span : snapshot_.documents) mark_cells(index_, piece, span);
        path_.push_back(std::move(piece));
    }

    void add_checkpoint(const WeakSnapshot::Checkpoint& wanted) {
        const size_t end = wanted.position;
        IndexRow row{.above = std::ranges::lower_bound(path_, end, {}, &RecordMatch::end)->row.id,
                     .header = {.kind = RecordKind::checkpoint, .parent = chain_.at(end), .begin = end},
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
        if (!unwritten_.empty()) limit_checkpoints();
    }

    void limit_checkpoints() {
        for (const IndexRow& pin : index_.surplus_pins(snapshot_.root, writer_.limits_.pins))
            writer_.folder_.erase(index_, pin);
        std::vector<IndexRow> rows;
        for (const RecordMatch& piece : path_) rows.append_range(checkpoints_in(index_, chain_, piece));
        std::vector<cache::CheckpointSite> sites;
        sites.reserve(rows.size());
        for (const IndexRow& row : rows)
            sites.push_back({.position = row.header.begin, .priority = row.priority});
        while (sites.size() > writer_.limits_.checkpoints_on_path) {
            const auto victim = static_cast<ptrdiff_t>(cache::least_useful(sites));
            writer_.folder_.erase(index_, rows[victim]);
            rows.erase(rows.begin() + victim);
            sites.erase(sites.begin() + victim);
        }
    }

    /// Only a document's state may push out another document's.
    bool add(IndexRow& row, kv::PackedState payload) {
        row.payload_bytes = payload.bytes();
        const bool is_document = std::ranges::any_of(snapshot_.documents, [&](const DocumentSpan& span) {
            return span.is_stored && row.header.begin < span.end;
        });
        if (!writer_.make_room(row.charge(), last_id(), is_document)) return false;
        row.id = index_.insert(owner_, row);
        unwritten_bytes_ += payload.bytes();
        unwritten_.push_back({.row = row, .payload = std::move(payload)});
        return true;
    }

    Writer& writer_;
    WriterState& state_;
    Index& index_;
    const WeakSnapshot& snapshot_;
    const kv::KvSpec& shape_;
    RecordOwner owner_;
    PrefixHashes chain_;
    std::vector<RecordMatch> path_;
    std::vector<Unwritten> unwritten_;
    uint64_t unwritten_bytes_ = 0;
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
      remembered_(std::clamp<uint64_t>(limits.bytes / (512 * kEvictedRowBytes), 64, 16384)),
      record_room_(limits.bytes -
                   std::min(limits.bytes, kIndexBytes + kRequestLogBytes + remembered_ * kEvictedRowBytes)) {}

void Writer::save(const WeakSnapshot& snapshot, const kv::KvSpec& shape, WriterState& state) {
    Saving(*this, snapshot, shape, state, state.cursors.take(snapshot)).run();
}

// A reader may have come between another process's row and its file.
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
    const PrefixHashes chain(root, tokens);
    sqlite::Transaction transaction = index_.begin();
    std::vector<RecordMatch> path = walk(index_, chain, 0);
    for (; !path.empty(); path.pop_back()) {
        const auto& [row, end] = path.back();
        if (row.header.begin < kept || end < row.header.end() || index_.is_needed(row.id)) break;
        for (const IndexRow& checkpoint : index_.checkpoints_below(row.id)) folder_.erase(index_, checkpoint);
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
        const std::optional<IndexRow> victim = index_.stalest(spared, documents_too);
        if (!victim) return false;
        folder_.erase(index_, *victim, remembered_);
    }
    return true;
}

}  // namespace reprise::disk
