#include "cache/disk/walk.h"

#include <utility>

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

std::vector<IndexRow> checkpoints_beyond(Index& index, const RecordMatch& fork, size_t enough) {
    std::vector<IndexRow> found;
    std::vector<IndexRow> open = index.children_of(fork.row.id);
    std::erase_if(open, [&](const IndexRow& row) {
        return row.header.begin < fork.end || row.header.end() == fork.end;
    });
    while (!open.empty() && found.size() < enough) {
        IndexRow row = std::move(open.back());
        open.pop_back();
        if (row.header.kind == RecordKind::checkpoint) {
            found.push_back(std::move(row));
            continue;
        }
        // Positions only grow, so a damaged index cannot lead in a circle.
        for (IndexRow& next : index.children_of(row.id)) {
            if (next.header.begin > row.header.begin) open.push_back(std::move(next));
        }
    }
    return found;
}

}  // namespace reprise::disk
