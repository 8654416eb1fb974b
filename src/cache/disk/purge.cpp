#include "cache/disk/purge.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "cache/disk/claim.h"

namespace reprise::store {
namespace {

using pages::kPageTokens;

class Purge {
public:
    Purge(const Folder& folder, Index& index, const Retirement& retirement)
        : folder_(folder), index_(index), retirement_(retirement) {}

    void run() {
        const std::vector<Mark> marks = index_.retired_marks(retirement_);
        // Another process may have deleted the twin meanwhile.
        if (retirement_.twin && !index_.is_retired(*retirement_.twin)) {
            for (const Mark& mark : marks) {
                index_.unmark(mark);
                index_.mark(
                    {.record = mark.record, .span = retirement_.heir_of(mark.span), .reach = mark.reach});
            }
            return;
        }
        if (!retirement_.twin) {
            for (const Mark& mark : marks) inherit(mark);
        }
        for (const Mark& mark : marks | std::views::reverse) remove(mark);
        if (marks.empty()) return;
        // What lies beyond a lost record cannot be traced, and may have been computed on the document.
        for (const Row& orphan : index_.orphans(retirement_.name.tenant)) erase_with_all_below(orphan);
    }

private:
    /// Marks for the new version what it has in common with the old, from the document's start on.
    void inherit(const Mark& mark) {
        const std::optional<Row> row = index_.find(mark.record);
        if (!row) return;
        const Label& label = row->label;
        const DocumentSpan heir = retirement_.heir_of(mark.span);
        const size_t from = std::max(label.begin, heir.begin);
        if (from >= mark.reach || mark.reach > label.end()) return;
        const auto leads_here = [&](const Mark& above) {
            return above.span.is_same_as(heir) && above.reach >= from;
        };
        if (from > heir.begin && std::ranges::none_of(index_.marks_on(row->above), leads_here)) return;
        const size_t count = retirement_.inherited(
            from - heir.begin, TokenSpan(label.tokens).subspan(from - label.begin, mark.reach - from));
        if (count > 0) index_.mark({.record = row->id, .span = heir, .reach = from + count});
    }

    /// The document's later records have been dealt with.
    void remove(const Mark& mark) {
        index_.unmark(mark);
        const std::optional<Row> row = index_.find(mark.record);
        if (!row || row->label.kind == Kind::checkpoint) return;
        const std::vector<Row> below = index_.rows_below(row->id);
        const size_t kept = needed_end(*row, below, mark);
        if (kept >= mark.reach) return;
        for (const Row& next : below) {
            if (next.label.begin > kept) erase_with_all_below(next);
        }
        if (kept <= row->label.begin || !cut(*row, kept)) folder_.erase(index_, *row);
    }

    /// How far other documents need the record, or sequences that only happen to start alike.
    size_t needed_end(const Row& row, const std::vector<Row>& below, const Mark& mark) {
        size_t end = mark.span.begin;
        const auto fork_at = [&](size_t fork) {
            if (fork <= mark.span.chance_end()) end = std::max(end, fork);
        };
        if (mark.reach < row.label.end()) fork_at(mark.reach);
        for (const Row& next : below) {
            if (next.label.kind == Kind::cells) fork_at(next.label.begin);
        }
        for (const Mark& other : index_.marks_on(row.id)) {
            // One that begins later was read on top of this document.
            if (other.span.is_stored && !retirement_.covers(other.span) &&
                other.span.begin <= mark.span.begin)
                end = std::max(end, other.reach);
        }
        return end;
    }

    /// Rewrites a record without its tokens from `end` on. False if that fails.
    bool cut(Row row, size_t end) {
        std::vector<std::byte> buffer;
        const std::optional<RecordView> record = folder_.load(row, buffer);
        const pages::Layout layout = index_.layout_of(row.id);
        if (!record || record->payload.size() != row.label.tokens.size() * layout.token_bytes()) return false;
        const size_t number = row.label.begin / kPageTokens;
        pages::Bytes page(layout.page_bytes());
        pages::Bytes payload((end - row.label.begin) * layout.token_bytes());
        layout.unpack(record->payload, pages::cells_of(number, row.label.begin, row.label.end()),
                      page.data());
        layout.pack(page.data(), pages::cells_of(number, row.label.begin, end), payload);

        row.label.tokens.resize(end - row.label.begin);
        row.payload_bytes = payload.size();
        try {
            std::filesystem::remove(folder_.file_of(row.label));  // The budget has no room for both.
            folder_.write(row.label, {{std::span<const std::byte>(payload)}});
        } catch (const std::exception&) {
            return false;
        }
        index_.shorten(row);
        return true;
    }

    void erase_with_all_below(const Row& top) {
        for (std::vector<Row> open{top}; !open.empty();) {
            const Row row = std::move(open.back());
            open.pop_back();
            std::vector<Row> below = index_.rows_below(row.id);
            folder_.erase(index_, row);
            open.append_range(below | std::views::as_rvalue);
        }
    }

    const Folder& folder_;
    Index& index_;
    const Retirement& retirement_;
};

}  // namespace

bool purge(const Folder& folder, Index& index, const Retirement& retirement) {
    sqlite::Transaction transaction = index.begin();
    const bool is_news = index.retire(retirement);
    if (is_news) index.forget_evicted(retirement.name.tenant);  // They have no marks to tell them apart.
    folder.erase_unfinished();
    if (!retirement.twin) {
        for (const Claim& claim : claims_from(index, retirement.tenant, index.retired_marks(retirement)))
            mark_claim(index, claim);
    }
    Purge(folder, index, retirement).run();
    transaction.commit();
    return is_news;
}

}  // namespace reprise::store
