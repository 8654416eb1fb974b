#include "cache/disk/claim.h"

#include <algorithm>
#include <set>

namespace reprise::store {
namespace {

/// The first `end` tokens of the sequence that `row` is part of. None if a record before it is lost.
Tokens tokens_through(Index& index, std::optional<Row> row, size_t end) {
    Tokens tokens(end);
    for (; row && row->label.begin < end && end <= row->label.end(); row = index.find(row->above)) {
        std::copy_n(row->label.tokens.begin(), end - row->label.begin, &tokens[row->label.begin]);
        end = row->label.begin;
    }
    return end == 0 ? tokens : Tokens();
}

}  // namespace

void mark_cells(Index& index, const Piece& piece, const DocumentSpan& span) {
    if (piece.end > span.begin && piece.row.label.begin < span.end)
        index.mark({.record = piece.row.id, .span = span, .reach = std::min(piece.end, span.end)});
}

void mark_checkpoint(Index& index, const Row& row, const DocumentSpan& span) {
    const size_t end = row.label.begin;
    if (row.rank == pages::Rank::document && span.begin < end && end <= span.end)
        index.mark({.record = row.id, .span = span, .reach = end});
}

std::vector<Key> mark_claim(Index& index, const Claim& claim) {
    // Most roots have none of the document, which a chain of its first tokens shows.
    const TokenSpan start = TokenSpan(claim.tokens).first(claim.span.chance_end() + 1);
    std::vector<Key> roots = index.roots(tag_of(claim.tenant));
    std::erase_if(roots, [&](const Key& root) {
        const std::vector<Piece> first = walk(index, Chain(root, start), 0);
        return first.empty() || first.back().end < start.size();
    });
    for (const Key& root : roots) {
        const Chain chain(root, claim.tokens);
        for (const Piece& piece : walk(index, chain, 0)) {
            mark_cells(index, piece, claim.span);
            for (const Row& row : checkpoints_in(index, chain, piece))
                mark_checkpoint(index, row, claim.span);
        }
    }
    return roots;
}

std::vector<Claim> claims_from(Index& index, const std::string& tenant, const std::vector<Mark>& marks) {
    std::vector<std::pair<const Mark*, Row>> cells;
    std::set<int64_t> continued;
    for (const Mark& mark : marks) {
        std::optional<Row> row = index.find(mark.record);
        if (!row || row->label.kind != Kind::cells) continue;
        continued.insert(row->above);
        cells.emplace_back(&mark, *std::move(row));
    }
    std::vector<Claim> claims;
    for (const auto& [mark, row] : cells) {
        if (continued.contains(row.id)) continue;
        Tokens tokens = tokens_through(index, row, mark->reach);
        if (tokens.size() > mark->span.chance_end() && !std::ranges::contains(claims, tokens, &Claim::tokens))
            claims.push_back({.tenant = tenant, .tokens = std::move(tokens), .span = mark->span});
    }
    return claims;
}

}  // namespace reprise::store
