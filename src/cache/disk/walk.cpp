#include "cache/disk/walk.h"

namespace reprise::disk {

std::optional<RecordMatch> piece_at(Index& index, const PrefixHashes& chain, size_t at) {
    std::optional<IndexRow> row = index.find(chain.at(at + 1));
    if (!row) return std::nullopt;
    const RecordHeader& header = row->header;
    const bool fits = header.kind == RecordKind::cells && header.begin == at &&
                      header.parent == chain.at(at) &&
                      at % kv::kPageTokens + header.tokens.size() <= kv::kPageTokens;
    const size_t end = at + (fits ? common_prefix(header.tokens, chain.tokens().subspan(at)) : 0);
    return RecordMatch{.row = std::move(*row), .end = end};
}

std::vector<RecordMatch> walk(Index& index, const PrefixHashes& chain, size_t first) {
    std::vector<RecordMatch> pieces;
    for (size_t at = first; at < chain.tokens().size(); at = pieces.back().end) {
        std::optional<RecordMatch> piece = piece_at(index, chain, at);
        if (!piece || piece->end == at) break;
        pieces.push_back(std::move(*piece));
    }
    return pieces;
}

std::vector<IndexRow> checkpoints_in(Index& index, const PrefixHashes& chain, const RecordMatch& piece) {
    std::vector<IndexRow> rows = index.checkpoints_below(piece.row.id);
    std::erase_if(rows, [&](const IndexRow& row) {
        return row.header.begin > piece.end || row.header.parent != chain.at(row.header.begin);
    });
    return rows;
}

}  // namespace reprise::disk
