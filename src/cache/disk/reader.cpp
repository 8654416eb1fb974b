#include "cache/disk/reader.h"

#include <algorithm>
#include <atomic>
#include <ranges>
#include <thread>

#include "base/os/mapped_memory.h"
#include "cache/disk/walk.h"
#include "kv/packed_state.h"

namespace reprise::disk {
namespace {

using kv::kPageTokens;

class PrefixReader {
public:
    PrefixReader(const CacheFolder& folder, Index& index, const Key& root, const PrefixQuery& search,
                 kv::KvPool& memory, size_t threads)
        : folder_(folder),
          index_(index),
          search_(search),
          memory_(memory),
          max_threads_(threads),
          hashes_(root, search.tokens) {}

    DiskResult run() && {
        locate();
        follow_evicted();
        const bool needs_checkpoint = memory_.shape().needs_checkpoints();
        size_t length = std::min(found_.held, search_.limit);
        if (needs_checkpoint) length = checkpoints_.empty() ? 0 : checkpoints_.back().header.begin;
        if (length <= search_.start.length) return std::move(found_);

        kv::Prefix prefix{.pages = search_.start.pages};
        prefix.length = length <= search_.held ? length : read_pages(length, prefix.pages);
        if (needs_checkpoint) {
            for (const IndexRow& row : checkpoints_ | std::views::reverse) {
                if (!prefix.checkpoint && row.header.begin <= prefix.length)
                    prefix.checkpoint = read_checkpoint(row);
            }
            prefix.length = prefix.checkpoint ? prefix.checkpoint->position : 0;
        }
        if (prefix.length > search_.start.length) found_.prefix = std::move(prefix);
        return std::move(found_);
    }

private:
    /// Every page boundary starts a record, so the walk can begin at the last one that the caller has.
    void locate() {
        matches_ = walk(index_, hashes_, search_.start.length / kPageTokens * kPageTokens);
        if (matches_.empty()) return;
        if (memory_.shape().needs_checkpoints()) {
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

    /// Reads the pages after the caller's last full one into `pages`. Returns how many of the first `length`
    /// tokens are now valid.
    size_t read_pages(size_t length, std::vector<kv::Page>& pages) {
        const size_t first_page = search_.held / kPageTokens;
        std::erase_if(matches_, [&](const RecordMatch& match) {
            return match.row.header.begin < first_page * kPageTokens || match.row.header.begin >= length;
        });
        pages.resize(first_page);
        while (pages.size() * kPageTokens < length) pages.push_back(memory_.full().allocate());

        // One thread reads all records of a page, in order, because a later record overwrites the cells from
        // where the sequence diverges from an earlier one.
        std::vector<ReadStatus> statuses(matches_.size(), ReadStatus::missing);
        const size_t threads = std::clamp<size_t>(pages.size() - first_page, 1, max_threads_);
        const size_t pages_per_thread = divide_up(pages.size() - first_page, threads);
        std::atomic<size_t> next_index = 0;
        const auto work = [&] {
            for (size_t index = next_index++; index < pages_per_thread * threads; index = next_index++) {
                // Threads work far apart, because two that fault on the same huge page would each zero one.
                // The last indices may fall past the end, where there are no records.
                const size_t page = first_page + index % threads * pages_per_thread + index / threads;
                const auto of_page = std::ranges::equal_range(
                    matches_, page, {},
                    [](const RecordMatch& match) { return match.row.header.begin / kPageTokens; });
                for (const RecordMatch& match : of_page)
                    statuses[&match - matches_.data()] = read_cells(match.row.header, pages[page].get());
            }
        };
        {
            std::vector<std::jthread> helpers;
            while (helpers.size() + 1 < threads) helpers.emplace_back(work);
            work();
        }
        for (size_t i = 0; i < matches_.size(); ++i) {
            if (!accept(matches_[i].row, statuses[i]))
                length = std::min(length, matches_[i].row.header.begin);
        }
        if (length >= search_.held) return length;
        pages = search_.start.pages;
        return search_.held;
    }

    ReadStatus read_cells(const RecordHeader& header, std::byte* page) const noexcept try {
        const kv::PageLayout& layout = memory_.shape().full;
        const kv::Cells cells = kv::cells_of(header.begin / kPageTokens, header.begin, header.end());
        if (cells.size() == kPageTokens) return folder_.read(header, {{{page, layout.page_bytes()}}});
        kv::Bytes packed(cells.size() * layout.token_bytes());
        const ReadStatus status = folder_.read(header, {{std::span(packed)}});
        if (status == ReadStatus::ok) layout.unpack(packed, cells, page);
        return status;
    } catch (const std::bad_alloc& failure) {
        return classify_read_failure(failure);
    }

    kv::CheckpointRef read_checkpoint(const IndexRow& row) {
        const kv::KvSpec& shape = memory_.shape();
        const size_t end = row.header.begin;
        const size_t begin = shape.window_start(end);
        const size_t window_bytes = (end - begin) * shape.window.token_bytes();
        // The size comes from the index, which may be corrupt, so check it against the file before
        // allocating.
        if (!accept(row, row.payload_bytes < window_bytes ? ReadStatus::damaged : folder_.check_size(row)))
            return nullptr;
        kv::CheckpointRef checkpoint = kv::unpack_checkpoint(
            memory_, end, row.payload_bytes, [&](std::span<const std::span<std::byte>> parts) {
                return accept(row, folder_.read(row.header, parts));
            });
        if (checkpoint) found_.priority = row.priority;
        return checkpoint;
    }

    bool accept(const IndexRow& row, ReadStatus status) {
        if (status == ReadStatus::ok) return true;
        (status == ReadStatus::io_error ? found_.unreadable : found_.lost).push_back(row);
        found_.met_damage |= status == ReadStatus::damaged;
        found_.met_io_error |= status == ReadStatus::io_error;
        found_.held =
            std::min(found_.held, row.header.begin - (row.header.kind == RecordKind::checkpoint ? 1 : 0));
        return false;
    }

    const CacheFolder& folder_;
    Index& index_;
    const PrefixQuery& search_;
    kv::KvPool& memory_;
    size_t max_threads_;
    PrefixHashes hashes_;
    std::vector<RecordMatch> matches_;
    std::vector<IndexRow> checkpoints_;  ///< The usable ones, in order.
    DiskResult found_;
};

}  // namespace

DiskResult read_prefix(const CacheFolder& folder, Index& index, const Key& root, const PrefixQuery& search,
                       kv::KvPool& memory, size_t threads) {
    return PrefixReader(folder, index, root, search, memory, threads).run();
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
