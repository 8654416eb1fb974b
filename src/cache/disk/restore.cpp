#include "cache/disk/restore.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <ranges>
#include <span>
#include <utility>

#include "base/log.h"
#include "base/os/machine.h"
#include "kv/packed_state.h"

namespace reprise::disk {
namespace {

using kv::kPageTokens;

/// Less than this is not worth starting a thread for.
constexpr uint64_t kBytesPerThread = 2 * kMiB;

/// Calls `task` for each index below `count`. Threads work far apart, because two that fault on the same huge
/// page would each zero one.
void for_each_apart(size_t count, size_t threads, const std::function<void(size_t)>& task) {
    const size_t stride = divide_up(count, threads);
    std::atomic<size_t> next = 0;
    const auto work = [&] {
        for (size_t turn = next++; turn < stride * threads; turn = next++) {
            if (const size_t index = turn % threads * stride + turn / threads; index < count) task(index);
        }
    };
    std::vector<std::future<void>> helpers;
    while (helpers.size() + 1 < threads)
        helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
    work();
    for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace

class Restorer::Operation {
public:
    Operation(Restorer& restorer, const PrefixQuery& search, const PrefixLocation& location)
        : restorer_(restorer),
          folder_(restorer.folder_),
          memory_(restorer.memory_),
          search_(search),
          location_(location),
          first_page_(search.held / kPageTokens),
          result_{location.found} {}

    DiskResult run() && {
        read_in_parallel();
        kv::Prefix prefix = collect_pages();
        if (memory_.shape().needs_checkpoints()) {
            collect_checkpoint(prefix);
            // Damage seldom comes alone, and what stays hidden behind it would cost another prefill.
            if (!result_.lost.empty()) result_.lost.append_range(location_.checkpoints);
        }
        if (prefix.length > search_.start.length) result_.prefix = std::move(prefix);
        return std::move(result_);
    }

private:
    /// Reads the pages after the caller's last full one, and the last checkpoint.
    void read_in_parallel() {
        if (location_.length > search_.held) {
            for (const Key& key : std::span(location_.page_keys).subspan(first_page_))
                pages_.push_back(restorer_.reads_.join(key, &memory_.full()));
        }
        uint64_t bytes = pages_.size() * memory_.shape().full.page_bytes();
        const size_t checkpoints = location_.checkpoints.empty() ? 0 : 1;
        if (checkpoints > 0) bytes += location_.checkpoints.back().payload_bytes;
        const size_t tasks = checkpoints + pages_.size();
        const size_t threads =
            std::max<size_t>(1, std::min({bytes / kBytesPerThread, tasks, restorer_.threads_}));
        for_each_apart(tasks, threads, [&](size_t task) {
            if (task < checkpoints) {
                last_checkpoint_ = read_checkpoint(location_.checkpoints.back());
            } else {
                read_page(task - checkpoints);
            }
        });
    }

    kv::Prefix collect_pages() {
        kv::Prefix held{.length = std::min(location_.length, search_.held), .pages = search_.start.pages};
        if (pages_.empty()) return held;
        kv::Prefix read{.length = location_.length, .pages = search_.start.pages};
        read.pages.resize(first_page_);
        for (const std::shared_ptr<SharedRead>& page : pages_) {
            // It owns the read, so that later restores find that for as long as the page is in memory.
            read.pages.push_back(page->page ? kv::Page(page, page->page.get()) : nullptr);
            for (const SharedRead::Failure& failure : page->failures) {
                report(failure);
                read.length = std::min(read.length, failure.row.header.begin);
            }
        }
        return read.length >= held.length ? std::move(read) : std::move(held);
    }

    /// Shortens `prefix` to the last checkpoint within it that can be read.
    void collect_checkpoint(kv::Prefix& prefix) {
        for (const IndexRow& row : location_.checkpoints | std::views::reverse) {
            if (row.header.begin > prefix.length) continue;
            const std::shared_ptr<SharedRead> read =
                &row == &location_.checkpoints.back() ? last_checkpoint_ : read_checkpoint(row);
            for (const SharedRead::Failure& failure : read->failures) report(failure);
            if (!read->checkpoint) continue;
            prefix.checkpoint = kv::CheckpointRef(read, read->checkpoint.get());
            result_.priority = row.priority;
            break;
        }
        prefix.length = prefix.checkpoint ? prefix.checkpoint->position : 0;
    }

    /// The records of a page are read in order, because a later one overwrites the cells from where the
    /// sequence diverges from an earlier one.
    void read_page(size_t index) const {
        SharedRead& read = *pages_[index];
        std::call_once(read.once, [&] {
            const auto records = std::ranges::equal_range(
                location_.matches, first_page_ + index, {},
                [](const RecordMatch& match) { return match.row.header.begin / kPageTokens; });
            for (const RecordMatch& match : records) {
                if (match.row.header.begin < location_.length)
                    succeeds(read, match.row, read_cells(match.row.header, read.page.get()));
            }
        });
    }

    ReadStatus read_cells(const RecordHeader& header, std::byte* page) const try {
        const kv::PageLayout& layout = memory_.shape().full;
        const kv::Cells cells = kv::cells_of(header.begin / kPageTokens, header.begin, header.end());
        if (cells.size() == kPageTokens) return folder_.read(header, {{{page, layout.page_bytes()}}});
        // The pool's memory is in huge pages, and needs far fewer faults than the heap's.
        const kv::Page scratch = memory_.full().allocate();
        const std::span packed(scratch.get(), cells.size() * layout.token_bytes());
        const ReadStatus status = folder_.read(header, {{packed}});
        if (status == ReadStatus::ok) layout.unpack(packed, cells, page);
        return status;
    } catch (const std::exception& failure) {
        return classify_read_failure(failure);
    }

    [[nodiscard]] std::shared_ptr<SharedRead> read_checkpoint(const IndexRow& row) const {
        std::shared_ptr<SharedRead> read = restorer_.reads_.join(row.header.entry(), nullptr);
        std::call_once(read->once, [&] {
            const kv::KvSpec& shape = memory_.shape();
            const size_t end = row.header.begin;
            const size_t window_bytes = (end - shape.window_start(end)) * shape.window.token_bytes();
            // The size comes from the index, which may be corrupt, so check it against the file before
            // allocating.
            if (!succeeds(*read, row,
                          row.payload_bytes < window_bytes ? ReadStatus::damaged : folder_.check_size(row)))
                return;
            try {
                read->checkpoint = kv::unpack_checkpoint(
                    memory_, end, row.payload_bytes, [&](std::span<const std::span<std::byte>> parts) {
                        return succeeds(*read, row, folder_.read(row.header, parts));
                    });
            } catch (const std::exception& failure) {
                succeeds(*read, row, classify_read_failure(failure));
            }
        });
        return read;
    }

    /// Notes a failure in `read`.
    static bool succeeds(SharedRead& read, const IndexRow& row, ReadStatus status) {
        if (status == ReadStatus::ok) return true;
        read.has_failed = true;
        read.failures.push_back({.row = row, .status = status});
        return false;
    }

    void report(const SharedRead::Failure& failure) {
        const auto& [row, status] = failure;
        (status == ReadStatus::io_error ? result_.unreadable : result_.lost).push_back(row);
        result_.met_damage |= status == ReadStatus::damaged;
        result_.met_io_error |= status == ReadStatus::io_error;
        result_.held =
            std::min(result_.held, row.header.begin - (row.header.kind == RecordKind::checkpoint ? 1 : 0));
    }

    Restorer& restorer_;
    const CacheFolder& folder_;
    kv::KvPool& memory_;
    const PrefixQuery& search_;
    const PrefixLocation& location_;
    size_t first_page_;
    std::vector<std::shared_ptr<SharedRead>> pages_;  ///< From `first_page_` on.
    std::shared_ptr<SharedRead> last_checkpoint_;
    DiskResult result_;
};

DiskResult Restorer::restore(const PrefixQuery& search, const PrefixLocation& location) try {
    return Operation(*this, search, location).run();
} catch (const std::exception& failure) {
    log::warning("cached state could not be restored, so it is computed again: {}", failure.what());
    return {location.found};
}

}  // namespace reprise::disk
