#include "cache/disk/purge.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "cache/disk/claim.h"
#include "cache/inheritance.h"

namespace reprise::disk {
namespace {

using kv::kPageTokens;

class Purge {
public:
    Purge(const CacheFolder& folder, Index& index, const Invalidation& invalidation)
        : folder_(folder), index_(index), invalidation_(invalidation) {}

    void run() {
        const std::vector<DocumentMark> marks = index_.invalidated_marks(invalidation_);
        // Another process may have deleted the twin meanwhile.
        if (invalidation_.twin && !index_.is_invalidated(*invalidation_.twin)) {
            for (const DocumentMark& mark : marks) {
                index_.unmark(mark);
                index_.mark({.record = mark.record,
                             .span = cache::heir_of(invalidation_, mark.span),
                             .reach = mark.reach});
            }
            return;
        }
        if (!invalidation_.twin) {
            for (const DocumentMark& mark : marks) inherit(mark);
        }
        for (const DocumentMark& mark : marks | std::views::reverse) remove(mark);
        if (marks.empty()) return;
        // Records below a lost one cannot be traced, and may have been computed from the document.
        for (const IndexRow& orphan : index_.orphans(invalidation_.name.tenant)) erase_subtree(orphan);
    }

private:
    /// Marks for the new version what it has in common with the old, from the document's start on.
    void inherit(const DocumentMark& mark) {
        const std::optional<IndexRow> row = index_.find(mark.record);
        if (!row) return;
        const RecordHeader& header = row->header;
        const size_t from = std::max(header.begin, mark.span.begin);
        if (from >= mark.reach || mark.reach > header.end()) return;
        const auto reaches_from = [&](const DocumentSpan& heir) {
            return std::ranges::any_of(index_.marks_on(row->above), [&](const DocumentMark& above) {
                return above.span.is_same_as(heir) && above.reach >= from;
            });
        };
        const TokenSpan tokens = TokenSpan(header.tokens).subspan(from - header.begin, mark.reach - from);
        if (const auto part = cache::inherited_part(invalidation_, mark.span, from, tokens, reaches_from))
            index_.mark({.record = row->id, .span = part->heir, .reach = part->end});
    }

    /// Removes the marked part of a record. The document's later records must have been handled already.
    void remove(const DocumentMark& mark) {
        index_.unmark(mark);
        const std::optional<IndexRow> row = index_.find(mark.record);
        if (!row || row->header.kind == RecordKind::checkpoint) return;
        const std::vector<IndexRow> below = index_.children_of(row->id);
        const size_t kept = needed_end(*row, below, mark);
        if (kept >= mark.reach) return;
        for (const IndexRow& next : below) {
            if (next.header.begin > kept) erase_subtree(next);
        }
        if (kept <= row->header.begin || !cut(*row, kept)) folder_.erase(index_, *row);
    }

    /// The end of the part that other documents need, or that other sequences share by coincidence.
    size_t needed_end(const IndexRow& row, const std::vector<IndexRow>& below, const DocumentMark& mark) {
        size_t end = mark.span.begin;
        const auto fork_at = [&](size_t fork) {
            if (cache::is_coincidental_match(mark.span, fork)) end = std::max(end, fork);
        };
        if (mark.reach < row.header.end()) fork_at(mark.reach);
        for (const IndexRow& next : below) {
            if (next.header.kind == RecordKind::cells) fork_at(next.header.begin);
        }
        for (const DocumentMark& other : index_.marks_on(row.id)) {
            if (cache::is_kept_for(invalidation_, mark.span, other.span)) end = std::max(end, other.reach);
        }
        return end;
    }

    /// Rewrites a record without its tokens from `end` on. False if that fails.
    bool cut(IndexRow row, size_t end) {
        std::vector<std::byte> buffer;
        const std::optional<RecordView> record = folder_.load(row, buffer).record;
        const kv::PageLayout layout = index_.layout_of(row.id);
        if (!record || record->payload.size() != row.header.tokens.size() * layout.token_bytes())
            return false;
        const size_t number = row.header.begin / kPageTokens;
        kv::Bytes page(layout.page_bytes());
        kv::Bytes payload((end - row.header.begin) * layout.token_bytes());
        layout.unpack(record->payload, kv::cells_of(number, row.header.begin, row.header.end()), page.data());
        layout.pack(page.data(), kv::cells_of(number, row.header.begin, end), payload);

        row.header.tokens.resize(end - row.header.begin);
        row.payload_bytes = payload.size();
        try {
            folder_.erase_file(row.header);  // The budget has no room for both.
            folder_.write(row.header, {{std::span<const std::byte>(payload)}});
        } catch (const std::exception&) {
            return false;
        }
        index_.shorten(row);
        return true;
    }

    void erase_subtree(const IndexRow& top) {
        for (std::vector<IndexRow> open{top}; !open.empty();) {
            const IndexRow row = std::move(open.back());
            open.pop_back();
            std::vector<IndexRow> below = index_.children_of(row.id);
            folder_.erase(index_, row);
            open.append_range(below | std::views::as_rvalue);
        }
    }

    const CacheFolder& folder_;
    Index& index_;
    const Invalidation& invalidation_;
};

}  // namespace

bool purge(const CacheFolder& folder, Index& index, const Invalidation& invalidation) {
    sqlite::Transaction transaction = index.begin();
    const bool is_new = index.add_invalidation(invalidation);
    if (is_new) index.forget_evicted(invalidation.name.tenant);  // They have no marks, so all must go.
    folder.erase_unfinished();
    if (!invalidation.twin) {
        for (const DocumentClaim& claim :
             claims_from(index, invalidation.tenant, index.invalidated_marks(invalidation)))
            mark_claim(index, claim);
    }
    Purge(folder, index, invalidation).run();
    transaction.commit();
    return is_new;
}

}  // namespace reprise::disk
