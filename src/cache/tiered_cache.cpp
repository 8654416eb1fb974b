#include "cache/tiered_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/os/machine.h"
#include "cache/disk/disk_cache.h"

namespace reprise::cache {
namespace {

/// Enough for the last 400,000 tokens or so.
constexpr uint64_t kKnownPromptBytes = 4 * kMiB;

/// The time allowed for remote uploads, out of the five seconds that a shutdown may take.
constexpr std::chrono::seconds kCloseTimeout{3};

void resume_from(kv::Prefix prefix, kv::Priority priority, CacheTier source, PrefixMatch& match) {
    match.lookup.cached = prefix.length;
    match.source = prefix.length > 0 ? source : CacheTier::none;
    match.prefix = std::move(prefix);
    match.priority = priority;
}

}  // namespace

void PrefixMatch::update_nearest(TokenSpan prompt, size_t matched, TokenSpan continuation) {
    if (std::pair(matched, !continuation.empty()) <= std::pair(lookup.matched, lookup.forks)) return;
    lookup.matched = matched;
    lookup.forks = !continuation.empty();
    nearest.assign_range(prompt.first(matched));
    nearest.append_range(continuation.first(std::min(continuation.size(), kSampleTokens)));
}

TieredCache::TieredCache(const kv::KvSpec& shape, uint64_t ram_bytes, PrefixTree::Limits limits,
                         disk::DiskCache* disk_cache)
    : ram_bytes_(ram_bytes), disk_cache_(disk_cache), ram_(shape, limits), known_prompts_({}, {}) {}

void TieredCache::close() {
    if (disk_cache_ == nullptr || std::exchange(is_closed_, true)) return;
    const auto deadline = disk::DiskCache::Clock::now() + kCloseTimeout;
    // Flush each, so that the write queue drops none, and finish before the tree frees the queued pages.
    for (const kv::Snapshot& snapshot : ram_.take_unsaved()) {
        disk_cache_->save(snapshot, snapshot.tokens.size());
        disk_cache_->flush(deadline);
    }
    disk_cache_->flush(deadline);
}

bool TieredCache::is_shared() const {
    return disk_cache_ != nullptr && disk_cache_->is_shared();
}

void TieredCache::lookup(const CacheScope& scope, const Tokens& prompt, size_t limit,
                         std::vector<size_t> checkpoint_hints, std::function<void(PrefixMatch)> done) {
    const TreeMatch seen = known_prompts_.find(scope, prompt, limit);
    const TreeMatch held = ram_.find(scope, prompt, limit);
    PrefixMatch match{.lookup = {.length = prompt.size(), .held = held.held}};
    match.update_nearest(prompt, seen.held, seen.continuation);
    match.update_nearest(prompt, held.held, held.continuation);
    resume_from(held.prefix, held.priority, CacheTier::ram, match);
    if (disk_cache_ == nullptr || held.prefix.length == limit) {
        done(std::move(match));
        return;
    }
    disk::PrefixQuery query{.scope = scope,
                            .tokens = prompt,
                            .limit = limit,
                            .start = held.prefix,
                            .held = held.held,
                            .seconds_per_token = seconds_per_token_};
    query.checkpoint_hints = std::move(checkpoint_hints);
    disk_cache_->search(std::move(query), [prompt, match = std::move(match),
                                           done = std::move(done)](disk::TierResult found) mutable {
        match.update_nearest(prompt, found.matched, found.continuation);
        match.lookup.held = std::max(match.lookup.held, found.held);
        match.lookup.met_damage = found.met_damage;
        match.lookup.met_io_error = found.met_io_error;
        const CacheTier source = found.is_remote ? CacheTier::remote : CacheTier::disk;
        if (found.prefix) resume_from(std::move(*found.prefix), found.priority, source, match);
        done(std::move(match));
    });
}

void TieredCache::insert(const kv::Snapshot& snapshot, Turn turn, bool is_saved) {
    ram_.insert(snapshot, turn, is_saved);
    known_prompts_.insert({.scope = snapshot.scope,
                           .tokens = snapshot.tokens,
                           .pages = std::vector<kv::Page>(snapshot.pages.size()),
                           .documents = snapshot.documents});
    known_prompts_.trim(kKnownPromptBytes);
}

void TieredCache::drop_abandoned_answer(const CacheScope& scope, const Tokens& prompt) {
    ram_.drop_abandoned_answer(scope, prompt);
    if (disk_cache_ != nullptr) disk_cache_->drop_abandoned_answer(scope, prompt);
}

void TieredCache::save(const kv::Snapshot& snapshot, size_t first_unsaved) {
    if (disk_cache_ != nullptr) disk_cache_->save(snapshot, first_unsaved);
}

void TieredCache::locate(const CacheScope& scope, const Tokens& prompt, std::function<void(size_t)> done) {
    disk_cache_ == nullptr ? done(0) : disk_cache_->locate(scope, prompt, std::move(done));
}

void TieredCache::trim(uint64_t limit, std::span<const kv::Page> in_use) {
    save_all(ram_.trim(std::min(ram_bytes_, limit), in_use));
}

void TieredCache::save_checkpoints() {
    if (disk_cache_ != nullptr) save_all(ram_.take_unsaved());
}

// Only the last page of such a snapshot can be new to the disk.
void TieredCache::save_all(const std::vector<kv::Snapshot>& snapshots) {
    for (const kv::Snapshot& snapshot : snapshots) save(snapshot, snapshot.tokens.size() - 1);
}

void TieredCache::erase(const CacheScope& scope, const Tokens& tokens, size_t kept) {
    const size_t needed = ram_.erase(scope, tokens, kept);
    known_prompts_.erase(scope, tokens, kept);
    if (disk_cache_ != nullptr) disk_cache_->erase(scope, tokens, std::max(kept, needed));
}

void TieredCache::claim(std::vector<CacheScope> scopes, const DocumentClaim& claim) {
    scopes.append_range(ram_.claim(claim));
    scopes.append_range(known_prompts_.claim(claim));
    if (disk_cache_ != nullptr && !scopes.empty()) disk_cache_->claim(scopes, claim);
}

std::vector<DocumentClaim> TieredCache::claims_from(const Invalidation& invalidation) const {
    std::vector<DocumentClaim> claims = ram_.claims_from(invalidation);
    claims.append_range(known_prompts_.claims_from(invalidation));
    return claims;
}

void TieredCache::forget(const Invalidation& invalidation) {
    ram_.forget(invalidation);
    known_prompts_.forget(invalidation);
    if (disk_cache_ != nullptr) disk_cache_->cancel(invalidation);
}

void TieredCache::clear_ram(const std::string& tenant) {
    ram_.clear(tenant);
    known_prompts_.clear(tenant);
}

}  // namespace reprise::cache
