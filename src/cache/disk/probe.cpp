#include "cache/disk/probe.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>

#include "base/os/mapped_memory.h"

namespace reprise::disk {
namespace {

using kv::kPageTokens;

/// Looks single pages of one prompt up in the index.
class PageProbe {
public:
    PageProbe(const CacheFolder& folder, Index& index, const cache::PagedPrompt& prompt)
        : folder_(folder), index_(index), prompt_(prompt), pages_(divide_up(prompt.length, kPageTokens)) {}

    /// The number of leading tokens whose cells are stored. Only the pages in `damaged` can be missing from
    /// the middle of a sequence.
    size_t held(const std::set<size_t>& damaged) {
        const auto is_whole = [&](size_t page) { return look_up(page).held == end_of(page); };
        // Most prompts are either stored whole or not at all, so both ends are tried before the search.
        if (const size_t first = look_up(0).held; first < kPageTokens) return first;
        const auto gap =
            std::ranges::find_if(damaged, [&](size_t page) { return page >= pages_ || !is_whole(page); });
        const size_t limit = gap == damaged.end() ? pages_ : std::min(*gap, pages_);
        if (limit == pages_ && is_whole(pages_ - 1)) return prompt_.length;
        const auto candidates = std::views::iota(0UZ, std::min(limit, pages_ - 1));
        return look_up(std::ranges::partition_point(candidates, is_whole) - candidates.begin()).held;
    }

    /// The position of the last checkpoint within the first `held` tokens. Zero if there is none.
    size_t last_checkpoint(size_t held) {
        for (const size_t page : std::views::iota(0UZ, divide_up(held, kPageTokens)) | std::views::reverse) {
            if (const size_t position = look_up(page, /*finds_checkpoint=*/true).checkpoint; position > 0)
                return position;
        }
        return 0;
    }

private:
    /// Both are positions in the prompt.
    struct StoredPart {
        size_t held = 0;
        size_t checkpoint = 0;
    };

    [[nodiscard]] size_t end_of(size_t page) const {
        return std::min((page + 1) * kPageTokens, prompt_.length);
    }

    StoredPart look_up(size_t page, bool finds_checkpoint = false) {
        const size_t begin = page * kPageTokens;
        StoredPart part{.held = begin};
        const std::vector<cache::PromptPage> read = prompt_.read_pages(page, 1);
        if (read.empty()) return part;
        const PrefixHashes hashes(read[0].key, TokenSpan(read[0].tokens).first(end_of(page) - begin));
        while (part.held < end_of(page)) {
            const size_t offset = part.held - begin;
            const std::optional<IndexRow> row = index_.find(hashes.at(offset + 1));
            if (!row || row->header.begin != part.held || !folder_.has_file(row->header)) break;
            const size_t matched = common_prefix(row->header.tokens, hashes.tokens().subspan(offset));
            if (matched == 0) break;
            part.held += matched;
            if (!finds_checkpoint) continue;
            for (const IndexRow& checkpoint : index_.child_checkpoints_of(row->id)) {
                const RecordHeader& header = checkpoint.header;
                if (header.begin > begin && header.begin <= part.held &&
                    header.parent == hashes.at(header.begin - begin) && folder_.has_file(header))
                    part.checkpoint = header.begin;
            }
        }
        return part;
    }

    const CacheFolder& folder_;
    Index& index_;
    const cache::PagedPrompt& prompt_;
    size_t pages_;
};

}  // namespace

std::vector<size_t> probe_prefixes(const CacheFolder& folder, Index& index, const TenantTag& tenant,
                                   std::span<const cache::PagedPrompt> prompts, const kv::KvSpec& shape) {
    // A record that was lost to damage leaves its children as orphans.
    std::set<size_t> damaged;
    for (const IndexRow& orphan : index.orphans(tenant))
        damaged.insert((orphan.header.begin - 1) / kPageTokens);

    std::vector<size_t> lengths;
    for (const cache::PagedPrompt& prompt : prompts) {
        PageProbe probe(folder, index, prompt);
        const size_t held = probe.held(damaged);
        lengths.push_back(shape.needs_checkpoints() ? probe.last_checkpoint(held) : held);
    }
    return lengths;
}

}  // namespace reprise::disk
