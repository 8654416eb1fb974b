#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "cache/disk/lower_tier.h"
#include "cache/disk/restore.h"
#include "cache/disk/writer.h"
#include "cache/paged_prompt.h"

namespace reprise::disk {

/// One model's prefix cache below RAM: the disk, and optionally a lower tier. Any thread may call. Unless
/// noted, a call only queues work, for one thread that looks prefixes up and one that writes. Each
/// restore has threads of its own, so a large one delays no other search. A failing tier costs cache hits and
/// nothing else.
class DiskCache {
public:
    using Clock = std::chrono::steady_clock;

    /// All keys derive from `model`, which must identify the weights and everything else that affects the
    /// state. Evicts down to the budget before it returns. With a budget of zero, the folder is not touched.
    DiskCache(const std::filesystem::path& folder, const DiskLimits& limits, const Key& model,
              kv::KvPool& memory, std::unique_ptr<LowerTier> lower = nullptr, Env& env = Env::system(),
              Threading threading = Threading::background);
    DiskCache(const DiskCache&) = delete;
    DiskCache& operator=(const DiskCache&) = delete;

    /// Finishes the writes that are queued for the disk.
    ~DiskCache();

    /// Whether other machines can find what is saved here.
    [[nodiscard]] bool is_shared() const { return lower_ != nullptr; }

    /// The key from which the prefix hashes of a scope are chained.
    [[nodiscard]] Key root_of(const CacheScope& scope) const;

    /// Looks up the longest stored prefix, and calls `done` on another thread. Unless the disk stalls, the
    /// search sees everything that was saved before it.
    void search(PrefixQuery search, std::function<void(TierResult)> done);

    /// Queues resumable(), and calls `done` with its result on another thread.
    void locate(const CacheScope& scope, Tokens tokens, std::function<void(size_t)> done);

    /// Queues the parts of `snapshot` that are not stored yet. See WriteQueue::save.
    void save(const kv::Snapshot& snapshot, size_t first_unsaved);

    /// Queues a claim. The disk applies it to all of the tenant's scopes. The lower tier applies it to
    /// `scopes`, and to those in which the disk found a match.
    void claim(std::span<const CacheScope> scopes, const DocumentClaim& claim);

    /// Queues the removal of a sequence. See Writer::remove_sequence.
    void erase(const CacheScope& scope, Tokens tokens, size_t kept);

    /// Queues Writer::drop_abandoned_answer.
    void drop_abandoned_answer(const CacheScope& scope, Tokens prompt);

    /// Drops the queued writes that `invalidation` covers. Records that are already written may belong to any
    /// model, so forget() in maintenance.h removes them.
    void cancel(const Invalidation& invalidation);

    // Unlike the calls above, these wait for the writes that were queued before them.

    /// See resumable_prefix().
    size_t resumable(const CacheScope& scope, TokenSpan tokens);

    /// See probe_prefixes().
    std::vector<size_t> probe(const std::string& tenant, std::span<const cache::PagedPrompt> prompts);

    /// See Index::epoch.
    int64_t epoch();

    /// Waits for the lower tier only until `deadline`, which by default is under a second away.
    void flush(std::optional<Clock::time_point> deadline = {});

    // With Threading::manual there are no threads, and the caller runs the queued work through these two.

    /// Runs the oldest queued write. Returns false if there is none.
    bool run_next_write() { return writes_.run_next(); }

    /// Runs the oldest search that is not waiting for a write. Returns false if there is none.
    bool run_next_search();

    /// The bytes charged to the budget, as of this process's last write.
    [[nodiscard]] uint64_t bytes() const { return bytes_; }

    /// The budget that was in force at the start. See DiskLimits::is_default.
    [[nodiscard]] uint64_t budget() const { return budget_; }

private:
    struct PendingSearch {
        PrefixQuery search;
        std::function<void(TierResult)> done;
        uint64_t ticket = 0;  ///< It waits for the writes up to this one, until `deadline`.
        Clock::time_point deadline;
    };

    [[nodiscard]] bool has_disk() const { return limits_.bytes > 0; }
    void write(const std::function<void(Index&)>& work);
    void check_after_boot(Index& index);
    [[nodiscard]] std::deque<PendingSearch>::iterator first_ready_search();
    void read_loop(const std::stop_token& stop);
    void look_up(PendingSearch pending);
    void restore(PendingSearch pending, const PrefixLocation& location);
    void search_lower(PrefixQuery search, TierResult found, std::function<void(TierResult)> done);

    Env& env_;
    Threading threading_;
    DiskLimits limits_;
    uint64_t budget_;
    kv::KvPool& memory_;
    CacheFolder read_folder_;
    CacheFolder write_folder_;
    Restorer restorer_;
    WriterState writer_state_;  ///< Only queued writes touch it.
    Key model_;
    std::optional<File> announcement_;  ///< See CacheFolder::announce.
    std::atomic<uint64_t> bytes_ = 0;
    std::unique_ptr<LowerTier> lower_;

    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<PendingSearch> searches_;

    WriteQueue writes_;

    // These end first, because they queue writes.
    std::list<std::future<void>> restores_;  ///< Only `reader_` touches it.
    std::jthread reader_;
};

}  // namespace reprise::disk
