#include "cache/disk/walk.h"

namespace reprise::disk {

std::optional<RecordMatch> match_at(Index& index, const PrefixHashes& hashes, size_t at) {
    std::optional<IndexRow> row = index.find(hashes.at(at + 1));
    if (!row) return std::nullopt;
    const RecordHeader& header = row->header;
    const bool fits = header.kind == RecordKind::cells && header.begin == at &&
                      header.parent == hashes.at(at) &&
                      at % kv::kPageTokens + header.tokens.size() <= kv::kPageTokens;
    const size_t end = at + (fits ? common_prefix(header.tokens, hashes.tokens().subspan(at)) : 0);
    return RecordMatch{.row = std::move(*row), .end = end};
}

std::vector<RecordMatch> walk(Index& index, const PrefixHashes& hashes, size_t first) {
    std::vector<RecordMatch> matches;
    for (size_t at = first; at < hashes.tokens().size(); at = matches.back().end) {
        std::optional<RecordMatch> match = match_at(index, hashes, at);
        if (!match || match->end == at) break;
        matches.push_back(std::move(*match));
    }
    return matches;
}

std::vector<IndexRow> checkpoints_in(Index& index, const PrefixHashes& hashes, const RecordMatch& match) {
    std::vector<IndexRow> rows = index.child_checkpoints_of(match.row.id);
    std::erase_if(rows, [&](const IndexRow& row) {
        return row.header.begin > match.end || row.header.parent != hashes.at(row.header.begin);
    });
    return rows;
}

}  // namespace reprise::disk
