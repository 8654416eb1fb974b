#include "cache/disk/claim.h"

#include <algorithm>
#include <set>

namespace reprise::disk {
namespace {

/// The first `end` tokens of the sequence that `row` is part of. Empty if an earlier record is lost.
Tokens tokens_through(Index& index, std::optional<IndexRow> row, size_t end) {
    Tokens tokens(end);
    for (; row && row->header.begin < end && end <= row->header.end(); row = index.find(row->above)) {
        std::copy_n(row->header.tokens.begin(), end - row->header.begin, &tokens[row->header.begin]);
        end = row->header.begin;
    }
    return end == 0 ? tokens : Tokens();
}

}  // namespace

bool belongs_to(const IndexRow& row, const DocumentSpan& span) {
    const RecordHeader& header = row.header;
    if (header.kind == RecordKind::cells) return span.begin < header.end() && header.begin < span.end;
    return row.priority == kv::Priority::document && span.begin < header.begin && header.begin <= span.end;
}

void mark_cells(Index& index, const RecordMatch& match, const DocumentSpan& span) {
    if (match.end > span.begin && match.row.header.begin < span.end)
        index.mark({.record = match.row.id, .span = span, .reach = std::min(match.end, span.end)});
}

void mark_checkpoint(Index& index, const IndexRow& row, const DocumentSpan& span) {
    if (belongs_to(row, span)) index.mark({.record = row.id, .span = span, .reach = row.header.begin});
}

std::vector<Key> mark_claim(Index& index, const DocumentClaim& claim) {
    // Most roots have none of the document, and hashing its first tokens is enough to rule them out.
    const size_t coincidence_end = claim.span.coincidence_end();
    const TokenSpan start = TokenSpan(claim.tokens).first(coincidence_end + 1);
    std::vector<Key> roots = index.roots(tag_of(claim.tenant));
    std::erase_if(roots, [&](const Key& root) {
        const std::vector<RecordMatch> first = walk(index, PrefixHashes(root, start), 0);
        return first.empty() || first.back().end < start.size();
    });
    for (const Key& root : roots) {
        const PrefixHashes hashes(root, claim.tokens);
        for (const RecordMatch& match : walk(index, hashes, 0)) {
            mark_cells(index, match, claim.span);
            for (const IndexRow& row : checkpoints_in(index, hashes, match))
                mark_checkpoint(index, row, claim.span);
            if (claim.span.is_stored && match.row.header.begin <= coincidence_end &&
                coincidence_end < match.end)
                index.mark_follow_ups(match.row.id, coincidence_end);
        }
    }
    return roots;
}

std::vector<DocumentClaim> claims_from(Index& index, const std::string& tenant,
                                       const std::vector<DocumentMark>& marks) {
    std::vector<std::pair<const DocumentMark*, IndexRow>> cells;
    std::set<int64_t> continued;
    for (const DocumentMark& mark : marks) {
        std::optional<IndexRow> row = index.find(mark.record);
        if (!row || row->header.kind != RecordKind::cells) continue;
        continued.insert(row->above);
        cells.emplace_back(&mark, *std::move(row));
    }
    std::vector<DocumentClaim> claims;
    for (const auto& [mark, row] : cells) {
        if (continued.contains(row.id)) continue;
        Tokens tokens = tokens_through(index, row, mark->reach);
        if (tokens.size() > mark->span.coincidence_end() &&
            !std::ranges::contains(claims, tokens, &DocumentClaim::tokens))
            claims.push_back({.tenant = tenant, .tokens = std::move(tokens), .span = mark->span});
    }
    return claims;
}

}  // namespace reprise::disk
