#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cache/cache_tier.h"
#include "cache/miss_reason.h"
#include "cache/ram/prefix_tree.h"

namespace reprise::disk {
class DiskCache;
}

namespace reprise::cache {

/// The result of a prefix cache lookup: the state that a prompt can resume from, and what limited it.
struct PrefixMatch {
    kv::Prefix prefix;
    kv::Priority priority = kv::Priority::interval;  ///< Of its checkpoint.
    CacheTier source = CacheTier::none;
    LookupResult lookup;

    /// The nearest known prompt, up to where it differs and for a few tokens more.
    Tokens nearest;

    /// Records a known prompt that shares `matched` tokens with `prompt` and continues with `continuation`,
    /// if it is nearer than any so far.
    void update_nearest(TokenSpan prompt, size_t matched, TokenSpan continuation);
};

/// The prefix cache: RAM, and the disk and remote tiers below it. Only one thread may call.
class TieredCache {
public:
    /// `disk_cache` may be null. Otherwise it must outlive this.
    TieredCache(const kv::KvSpec& shape, uint64_t ram_bytes, PrefixTree::Limits limits,
                disk::DiskCache* disk_cache);
    TieredCache(const TieredCache&) = delete;
    TieredCache& operator=(const TieredCache&) = delete;

    ~TieredCache() { close(); }

    /// Writes the deferred checkpoints and flushes the disk. Only the first call does anything.
    void close();

    [[nodiscard]] bool is_enabled() const { return ram_bytes_ > 0 || has_disk_cache(); }
    [[nodiscard]] bool has_disk_cache() const { return disk_cache_ != nullptr; }
    [[nodiscard]] bool is_shared() const;

    /// Finds the longest cached prefix of `prompt`, of at most `limit` tokens. Lower tiers also look for
    /// checkpoints at `checkpoint_hints`. Calls `done` at once, or later on another thread.
    void lookup(const CacheScope& scope, const Tokens& prompt, size_t limit,
                std::vector<size_t> checkpoint_hints, std::function<void(PrefixMatch)> done);

    /// Finds how many tokens of `prompt` the disk could resume from, and loads nothing. Calls `done` as
    /// lookup() does.
    void locate(const CacheScope& scope, const Tokens& prompt, std::function<void(size_t)> done);

    /// A remote prefix is fetched only if that is faster than prefilling it at this speed.
    void set_prefill_speed(double seconds_per_token) { seconds_per_token_ = seconds_per_token; }

    /// Puts a snapshot in RAM. See PrefixTree::insert.
    void insert(const kv::Snapshot& snapshot, Turn turn, bool is_saved);

    /// Drops from RAM and the disk the checkpoints of an answer that `prompt` has replaced. Call it only if
    /// may_rewrite_answer(), and before any of the prompt's new state is cached.
    void drop_abandoned_answer(const CacheScope& scope, const Tokens& prompt);

    /// Queues a snapshot for the disk. Its tokens before `first_unsaved` are already there, or queued.
    void save(const kv::Snapshot& snapshot, size_t first_unsaved);

    /// Evicts until RAM is within its budget and `limit`. The pages `in_use` by running sequences do not
    /// count.
    void trim(uint64_t limit, std::span<const kv::Page> in_use);

    /// Queues for the disk the checkpoints that were deferred until the server is idle.
    void save_checkpoints();

    /// Removes a sequence from every tier. See PrefixTree::erase.
    void erase(const CacheScope& scope, const Tokens& tokens, size_t kept);

    [[nodiscard]] PrefixTree& ram() { return ram_; }

    /// See PrefixTree::claim. The remote tier cannot be enumerated, so it is sent `scopes`, and the scopes
    /// that the other tiers find.
    void claim(std::vector<CacheScope> scopes, const DocumentClaim& claim);

    /// See PrefixTree::claims_from.
    [[nodiscard]] std::vector<DocumentClaim> claims_from(const Invalidation& invalidation) const;

    void forget(const Invalidation& invalidation);
    void clear_ram(const std::string& tenant);

private:
    void save_all(const std::vector<kv::Snapshot>& snapshots);

    uint64_t ram_bytes_;
    disk::DiskCache* disk_cache_;
    bool is_closed_ = false;
    double seconds_per_token_ = 0;
    PrefixTree ram_;
    PrefixTree
        known_prompts_;  ///< Tokens without state, which outlast eviction, to find forks and explain misses.
};

}  // namespace reprise::cache
