#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "cache/disk/lower_tier.h"
#include "cache/disk/reader.h"
#include "cache/disk/writer.h"

namespace reprise::disk {

/// One model's tiers below RAM: the disk, and perhaps one below that. Its calls only queue work for other
/// threads, so any thread may make them and none waits. A failing tier costs reuse and nothing else.
class DiskCache {
public:
    using Clock = std::chrono::steady_clock;

    /// Keys start from `model`, which must stand for the weights and all else that shapes the state.
    /// Brings the folder within its budget before it returns. With a budget of zero it is not touched.
    DiskCache(const std::filesystem::path& folder, const DiskLimits& limits, const Key& model,
              kv::KvPool& memory, std::unique_ptr<LowerTier> lower = nullptr, Env& env = Env::system(),
              Threading threading = Threading::background);
    DiskCache(const DiskCache&) = delete;
    DiskCache& operator=(const DiskCache&) = delete;

    /// Finishes the writes that are queued for the disk.
    ~DiskCache();

    /// Whether other machines find what is saved here.
    [[nodiscard]] bool is_shared() const { return lower_ != nullptr; }

    /// Calls `done` on another thread. Unless the disk stalls, the search sees all that was saved before it.
    void search(PrefixQuery search, std::function<void(TierResult)> done);

    /// Queues what the tiers lack of `snapshot`. See WriteQueue::save.
    void save(const kv::Snapshot& snapshot, size_t fresh);

    /// Queues a claim. The disk applies it to all of the tenant's scopes, and the tier below to `scopes` and
    /// to those in which the disk has found something.
    void claim(std::span<const CacheScope> scopes, const DocumentClaim& claim);

    /// Queues the removal of a sequence. See Writer::remove_sequence.
    void erase(const CacheScope& scope, Tokens tokens, size_t kept);

    /// Drops the queued writes that `invalidation` covers. What is written already is not this model's alone
    /// to remove: see upkeep.h.
    void cancel(const Invalidation& invalidation);

    // Unlike the calls above, these wait for the writes that were queued before them.

    /// See resumable_prefix().
    size_t resumable(const CacheScope& scope, TokenSpan tokens);

    /// See Index::epoch.
    int64_t epoch();

    /// Waits for the lower tier only until `deadline`, or else for under a second.
    void flush(std::optional<Clock::time_point> deadline = {});

    // With Threading::manual there are no threads, and the caller runs the queued work through these two.

    /// Runs the oldest queued write. Returns false if there is none.
    bool run_next_write() { return writes_.run_next(); }

    /// Runs the oldest search that is not waiting for a write. Returns false if there is none.
    bool run_next_search();

    /// What the folder took from its budget after this process last wrote to it.
    [[nodiscard]] uint64_t bytes() const { return bytes_; }
    [[nodiscard]] uint64_t budget() const { return limits_.bytes; }

private:
    struct Read {
        PrefixQuery search;
        std::function<void(TierResult)> done;
        uint64_t ticket = 0;  ///< For the writes that it waits for, until `deadline`.
        Clock::time_point deadline;
    };

    [[nodiscard]] bool has_disk() const { return limits_.bytes > 0; }
    [[nodiscard]] Key root_of(const CacheScope& scope) const;
    void write(const std::function<void(Index&)>& work);
    void check_after_boot(Index& index);
    [[nodiscard]] std::deque<Read>::iterator first_ready_read();
    void read_loop(const std::stop_token& stop);
    void read(PrefixQuery search, std::function<void(TierResult)> done);
    void search_lower(PrefixQuery search, TierResult found, std::function<void(TierResult)> done);

    Env& env_;
    size_t read_threads_;
    DiskLimits limits_;
    kv::KvPool& memory_;
    CacheFolder read_folder_;
    CacheFolder write_folder_;
    WriterState writer_state_;  ///< Only queued writes touch it.
    Key model_;
    std::atomic<uint64_t> bytes_ = 0;
    std::unique_ptr<LowerTier> lower_;

    std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<Read> reads_;

    WriteQueue writes_;
    std::jthread reader_;  ///< Ends first, as it queues writes.
};

}  // namespace reprise::disk
