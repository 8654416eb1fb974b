#include "cache/disk/walk.h"

namespace reprise::store {

std::optional<Piece> piece_at(Index& index, const Chain& chain, size_t at) {
    std::optional<Row> row = index.find(chain.at(at + 1));
    if (!row) return std::nullopt;
    const Label& label = row->label;
    const bool fits = label.kind == Kind::cells && label.begin == at && label.parent == chain.at(at) &&
                      at % pages::kPageTokens + label.tokens.size() <= pages::kPageTokens;
    const size_t end = at + (fits ? common_prefix(label.tokens, chain.tokens().subspan(at)) : 0);
    return Piece{.row = std::move(*row), .end = end};
}

std::vector<Piece> walk(Index& index, const Chain& chain, size_t first) {
    std::vector<Piece> pieces;
    for (size_t at = first; at < chain.tokens().size(); at = pieces.back().end) {
        std::optional<Piece> piece = piece_at(index, chain, at);
        if (!piece || piece->end == at) break;
        pieces.push_back(std::move(*piece));
    }
    return pieces;
}

std::vector<Row> checkpoints_in(Index& index, const Chain& chain, const Piece& piece) {
    std::vector<Row> rows = index.checkpoints_below(piece.row.id);
    std::erase_if(rows, [&](const Row& row) {
        return row.label.begin > piece.end || row.label.parent != chain.at(row.label.begin);
    });
    return rows;
}

}  // namespace reprise::store
