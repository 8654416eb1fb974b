#include "cache/disk/reader.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace reprise::disk {
namespace {

using kv::kPageTokens;

class PrefixLocator {
public:
    PrefixLocator(Index& index, const Key& root, const PrefixQuery& search, const kv::KvSpec& shape)
        : index_(index), search_(search), shape_(shape), hashes_(root, search.tokens) {}

    PrefixLocation run() && {
        locate();
        follow_evicted();
        size_t length = std::min(found_.held, search_.limit);
        if (shape_.needs_checkpoints()) length = checkpoints_.empty() ? 0 : checkpoints_.back().header.begin;
        if (length <= search_.start.length) return {.found = std::move(found_)};

        std::vector<Key> page_keys;
        for (size_t begin = 0; begin < length; begin += kPageTokens)
            page_keys.push_back(hashes_.at(std::min(begin + kPageTokens, length)));
        return {.found = std::move(found_),
                .length = length,
                .matches = std::move(matches_),
                .checkpoints = std::move(checkpoints_),
                .page_keys = std::move(page_keys)};
    }

private:
    /// Every page boundary starts a record, so the walk can begin at the last one that the caller has.
    void locate() {
        matches_ = walk(index_, hashes_, search_.start.length / kPageTokens * kPageTokens);
        if (matches_.empty()) return;
        if (shape_.needs_checkpoints()) {
            for (const RecordMatch& match : matches_)
                checkpoints_.append_range(checkpoints_in(index_, hashes_, match));
            std::erase_if(checkpoints_, [&](const IndexRow& row) {
                return row.header.begin <= search_.start.length || row.header.begin > search_.limit;
            });
        }
        const size_t at = matches_.back().end;
        found_.held = found_.matched = at;
        if (at == search_.tokens.size()) return;
        const IndexRow& last = matches_.back().row;
        found_.continuation.assign_range(TokenSpan(last.header.tokens).subspan(at - last.header.begin));
        found_.continuation.append_range(index_.any_continuation(last.id, last.header.end()));
    }

    void follow_evicted() {
        for (size_t at = std::max(found_.held, search_.start.length / kPageTokens * kPageTokens);
             at < search_.tokens.size();) {
            const Tokens tokens = index_.find_evicted(hashes_.at(at + 1));
            const size_t common = common_prefix(tokens, hashes_.tokens().subspan(at));
            if (common == 0) return;
            found_.matched = at += common;
            found_.continuation.assign_range(at < search_.tokens.size() ? TokenSpan(tokens).subspan(common)
                                                                        : TokenSpan());
        }
    }

    Index& index_;
    const PrefixQuery& search_;
    const kv::KvSpec& shape_;
    PrefixHashes hashes_;
    std::vector<RecordMatch> matches_;
    std::vector<IndexRow> checkpoints_;
    TierResult found_;
};

}  // namespace

PrefixLocation locate_prefix(Index& index, const Key& root, const PrefixQuery& search,
                             const kv::KvSpec& shape) {
    return PrefixLocator(index, root, search, shape).run();
}

size_t resumable_prefix(const CacheFolder& folder, Index& index, const Key& root, TokenSpan tokens,
                        const kv::KvSpec& shape) {
    const auto is_missing = [&](const IndexRow& row) { return !folder.has_file(row.header); };
    const PrefixHashes hashes(root, tokens);
    std::vector<RecordMatch> matches = walk(index, hashes, 0);
    matches.erase(std::ranges::find_if(matches, is_missing, &RecordMatch::row), matches.end());
    for (const RecordMatch& match : matches | std::views::reverse) {
        if (!shape.needs_checkpoints()) return match.end;
        std::vector<IndexRow> checkpoints = checkpoints_in(index, hashes, match);
        std::erase_if(checkpoints, is_missing);
        if (!checkpoints.empty()) return checkpoints.back().header.begin;
    }
    return 0;
}

}  // namespace reprise::disk
