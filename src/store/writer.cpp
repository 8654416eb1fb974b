#include "store/writer.h"

#include <algorithm>
#include <list>
#include <ranges>

#include "store/walk.h"

namespace reprise::store {
namespace {

using pages::kPageTokens;

constexpr uint64_t kBlockBytes = 4096;
constexpr uint64_t kRowBytes = 1024;                    // A row, its index entries and a file's name.
constexpr uint64_t kIndexBytes = uint64_t{384} * 1024;  // The empty tables, the log and its shared memory.

uint64_t charge_for(const Row& row) {
    return round_up(record_bytes(row.label, row.payload_bytes), kBlockBytes) + kRowBytes;
}

/// Where a record that starts at `begin` must end, if its page does not end sooner. Most prompts share a
/// start token or a template's head, and whoever shares a record's first token keeps all of it on disk. So
/// the first records are short.
size_t record_limit(size_t begin) {
    size_t end = 1;
    while (end <= begin) end *= 4;
    return end;
}

/// The key by which the index finds a record.
Key entry_of(const Label& label) {
    return label.kind == Kind::checkpoint ? label.key()
                                          : Chain(label.parent, TokenSpan(label.tokens).first(1)).at(1);
}

/// The parts of a record's payload. Whole pages are written from where they are.
class Payload {
public:
    void add(const pages::Layout& layout, const pages::Page& page, pages::Cells cells) {
        if (cells.size() == kPageTokens) {
            add({page.get(), layout.page_bytes()});
            return;
        }
        pages::Bytes& packed = copies_.emplace_back(cells.size() * layout.token_bytes());
        layout.pack(page.get(), cells, packed);
        add(packed);
    }

    void add(std::span<const std::byte> bytes) {
        parts_.push_back(bytes);
        bytes_ += bytes.size();
    }

    [[nodiscard]] std::span<const std::span<const std::byte>> parts() const { return parts_; }
    [[nodiscard]] uint64_t bytes() const { return bytes_; }

private:
    std::list<pages::Bytes> copies_;
    std::vector<std::span<const std::byte>> parts_;
    uint64_t bytes_ = 0;
};

}  // namespace

WeakSnapshot::WeakSnapshot(const pages::Snapshot& snapshot)
    : scope(snapshot.scope),
      tokens(snapshot.tokens),
      pages(std::from_range, snapshot.pages),
      documents(snapshot.documents) {
    for (const auto& [checkpoint, rank] : snapshot.checkpoints)
        checkpoints.push_back({checkpoint->position, checkpoint, rank});
}

class Writer::Saving {
public:
    Saving(Writer& writer, const Key& root, const WeakSnapshot& snapshot, const pages::Shape& shape)
        : writer_(writer),
          index_(writer.index_),
          root_(root),
          snapshot_(snapshot),
          shape_(shape),
          chain_(root, snapshot.tokens) {}

    void run() {
        while (covered() < snapshot_.tokens.size()) {
            sqlite::Transaction transaction = index_.begin();
            const bool goes_on = advance();
            transaction.commit();
            if (!goes_on) break;
        }
        if (path_.empty()) return;
        sqlite::Transaction transaction = index_.begin();
        if (is_path_intact()) {
            index_.touch(path_.back().row.id);
            for (const auto& [id, end] : snapshot_.documents)
                index_.link_document(snapshot_.scope.tenant, id, piece_before(end).row.id);
            for (const WeakSnapshot::Checkpoint& checkpoint : snapshot_.checkpoints) {
                if (checkpoint.position <= covered()) save_checkpoint(checkpoint);
            }
        }
        transaction.commit();
    }

private:
    [[nodiscard]] size_t covered() const { return path_.empty() ? 0 : path_.back().end; }
    [[nodiscard]] int64_t last_id() const { return path_.empty() ? 0 : path_.back().row.id; }

    /// The piece that has the token before `position`, or the last.
    [[nodiscard]] const Piece& piece_before(size_t position) const {
        return *std::ranges::lower_bound(path_, std::min(position, covered()), {}, &Piece::end);
    }

    /// Another process may have evicted from the path between two transactions, starting with its end.
    bool is_path_intact() {
        const std::optional<Row> last =
            path_.empty() ? std::nullopt : index_.find(entry_of(path_.back().row.label));
        return (last ? last->id : 0) == last_id();
    }

    /// Passes over the records that exist, and writes one that does not. False if it cannot.
    bool advance() {
        if (!is_path_intact()) return false;
        while (covered() < snapshot_.tokens.size()) {
            std::optional<Piece> piece = piece_at(index_, chain_, covered());
            if (piece && piece->end == covered()) writer_.erase(piece->row, 0);
            if (!piece || piece->end == covered()) return save_cells();
            if (piece->row.above != last_id())
                index_.attach(piece->row.id, last_id());  // It lost its own to damage.
            path_.push_back(std::move(*piece));
        }
        return true;
    }

    bool save_cells() {
        const size_t begin = covered();
        const size_t number = begin / kPageTokens;
        const pages::Page page = snapshot_.pages[number].lock();
        if (!page && shape_.full.page_bytes() > 0) return false;
        const pages::Cells cells =
            pages::cells_of(number, begin, std::min(record_limit(begin), snapshot_.tokens.size()));
        Payload payload;
        payload.add(shape_.full, page, cells);
        Row row{.above = last_id(),
                .label = {.parent = chain_.at(begin),
                          .begin = begin,
                          .tokens = {std::from_range, chain_.tokens().subspan(begin, cells.size())}}};
        if (!write(row, payload)) return false;
        path_.push_back({.row = std::move(row), .end = begin + cells.size()});
        return true;
    }

    void save_checkpoint(const WeakSnapshot::Checkpoint& wanted) {
        const size_t end = wanted.position;
        Row row{.above = piece_before(end).row.id,
                .label = {.kind = Kind::checkpoint, .parent = chain_.at(end), .begin = end},
                .rank = wanted.rank};
        if (const std::optional<Row> stored = index_.find(entry_of(row.label))) {
            row.id = stored->id;
            index_.touch(row.id, row.rank);
            if (stored->above != row.above) index_.attach(row.id, row.above);
        } else {
            const pages::CheckpointRef checkpoint = wanted.state.lock();
            if (!checkpoint) return;
            Payload payload;
            const size_t begin = shape_.window_start(end);
            for (size_t i = 0; i < checkpoint->window.size(); ++i) {
                payload.add(shape_.window, checkpoint->window[i],
                            pages::cells_of(begin / kPageTokens + i, begin, end));
            }
            payload.add(checkpoint->opaque);
            if (!write(row, payload)) return;
            limit_checkpoints();
        }
        if (row.rank != pages::Rank::document) return;
        for (const auto& [id, document_end] : snapshot_.documents) {
            if (document_end >= end) index_.link_document(snapshot_.scope.tenant, id, row.id);
        }
    }

    void limit_checkpoints() {
        for (const Row& pin : index_.surplus_pins(root_, writer_.limits_.pins)) writer_.erase(pin, 0);
        std::vector<Row> rows;
        for (const Piece& piece : path_) rows.append_range(checkpoints_in(index_, chain_, piece));
        std::ranges::stable_sort(rows, {}, &Row::rank);
        for (size_t i = 0; i + writer_.limits_.checkpoints_on_path < rows.size(); ++i)
            writer_.erase(rows[i], 0);
    }

    /// Only a document's state may push out another document's.
    bool write(Row& row, const Payload& payload) {
        row.payload_bytes = payload.bytes();
        const bool is_document = std::ranges::any_of(
            snapshot_.documents, [&](const auto& document) { return row.label.begin < document.end; });
        if (!writer_.make_room(charge_for(row), last_id(), is_document)) return false;
        row.id = index_.insert(entry_of(row.label), root_, row, charge_for(row));
        writer_.folder_.write(row.label, payload.parts());
        return true;
    }

    Writer& writer_;
    Index& index_;
    const Key& root_;
    const WeakSnapshot& snapshot_;
    const pages::Shape& shape_;
    Chain chain_;
    std::vector<Piece> path_;
};

Writer::Writer(const Folder& folder, Index& index, const DiskLimits& limits)
    : folder_(folder),
      index_(index),
      limits_(limits),
      remembered_(std::clamp<uint64_t>(limits.bytes / (256 * kRowBytes), 64, 16384)),
      record_room_(limits.bytes - std::min(limits.bytes, kIndexBytes + remembered_ * kRowBytes / 2)) {}

void Writer::save(const Key& root, const WeakSnapshot& snapshot, const pages::Shape& shape) {
    Saving(*this, root, snapshot, shape).run();
}

void Writer::remove(const std::vector<Row>& rows) {
    sqlite::Transaction transaction = index_.begin();
    for (const Row& row : rows) {
        const std::optional<Row> current = index_.find(entry_of(row.label));
        if (current && current->id == row.id) erase(*current, 0);
    }
    transaction.commit();
}

void Writer::remove_sequence(const Key& root, TokenSpan tokens, size_t kept) {
    const Chain chain(root, tokens);
    sqlite::Transaction transaction = index_.begin();
    for (const Piece& piece : walk(index_, chain, 0) | std::views::reverse) {
        const Row& row = piece.row;
        if (row.label.begin < kept || piece.end < row.label.end() || index_.is_needed(row.id)) break;
        for (const Row& checkpoint : index_.checkpoints_below(row.id)) erase(checkpoint, 0);
        erase(row, 0);
    }
    transaction.commit();
}

void Writer::shrink() {
    if (index_.charged_bytes() <= record_room_) return;
    sqlite::Transaction transaction = index_.begin();
    make_room(0, 0, true);
    transaction.commit();
}

bool Writer::make_room(uint64_t charge, int64_t spared, bool documents_too) {
    if (charge > record_room_) return false;
    while (index_.charged_bytes() + charge > record_room_) {
        const std::optional<Row> victim = index_.stalest(spared, documents_too);
        if (!victim) return false;
        erase(*victim, remembered_);
    }
    return true;
}

// The file goes first: a row without a file heals when it is read, but a file without a row is never found.
void Writer::erase(const Row& row, size_t remembered) {
    folder_.erase(row.label);
    index_.remove(row, remembered);
}

}  // namespace reprise::store
