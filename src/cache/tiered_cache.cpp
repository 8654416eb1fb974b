#include "cache/tiered_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/os/machine.h"
#include "cache/disk/disk_cache.h"

namespace reprise::scheduler {
namespace {

/// Enough for the last 400,000 tokens or so.
constexpr uint64_t kSeenBytes = 4 * kMiB;

/// For the remote, within the five seconds that a stop may take.
constexpr std::chrono::seconds kExitPatience{3};

void resume_from(kv::Prefix prefix, kv::Priority priority, CacheTier source, PrefixMatch& prefix_match) {
    prefix_match.findings.cached = prefix.length;
    prefix_match.source = prefix.length > 0 ? source : CacheTier::none;
    prefix_match.prefix = std::move(prefix);
    prefix_match.priority = priority;
}

}  // namespace

void PrefixMatch::note(TokenSpan prompt, size_t matched, TokenSpan onward) {
    if (std::pair(matched, !onward.empty()) <= std::pair(findings.matched, findings.forks)) return;
    findings.matched = matched;
    findings.forks = !onward.empty();
    nearest.assign_range(prompt.first(matched));
    nearest.append_range(onward.first(std::min(onward.size(), cache::kSampleTokens)));
}

TieredCache::TieredCache(const kv::KvSpec& shape, uint64_t ram_bytes, cache::PrefixTree::Limits limits,
                         disk::DiskCache* disk_cache)
    : ram_bytes_(ram_bytes), disk_cache_(disk_cache), held_(shape, limits), seen_({}, {}) {}

void TieredCache::close() {
    if (disk_cache_ == nullptr || std::exchange(is_closed_, true)) return;
    const auto deadline = disk::DiskCache::Clock::now() + kExitPatience;
    // One at a time, so that the queue drops none; and before the tree lets go of what the queue points to.
    for (const kv::Snapshot& snapshot : held_.take_unsaved()) {
        disk_cache_->save(snapshot, snapshot.tokens.size());
        disk_cache_->flush(deadline);
    }
    disk_cache_->flush(deadline);
}

bool TieredCache::is_shared() const {
    return disk_cache_ != nullptr && disk_cache_->is_shared();
}

void TieredCache::search(const CacheScope& scope, const Request& request, size_t limit,
                         std::function<void(PrefixMatch)> done) {
    const Tokens& prompt = request.prompt;
    const cache::TreeMatch seen = seen_.find(scope, prompt, limit);
    const cache::TreeMatch held = held_.find(scope, prompt, limit);
    PrefixMatch prefix_match{.findings = {.length = prompt.size(), .held = held.held}};
    prefix_match.note(prompt, seen.held, seen.onward);
    prefix_match.note(prompt, held.held, held.onward);
    resume_from(held.prefix, held.priority, CacheTier::ram, prefix_match);
    if (disk_cache_ == nullptr || held.prefix.length == limit) {
        done(std::move(prefix_match));
        return;
    }
    disk::PrefixQuery search{.scope = scope,
                             .tokens = prompt,
                             .limit = limit,
                             .start = held.prefix,
                             .held = held.held,
                             .seconds_per_token = seconds_per_token_};
    for (const Request::Document& document : request.documents)
        search.landmarks.push_back(cache::document_checkpoint(document.end));
    disk_cache_->search(std::move(search), [prompt, prefix_match = std::move(prefix_match),
                                            done = std::move(done)](disk::TierResult found) mutable {
        prefix_match.note(prompt, found.matched, found.onward);
        prefix_match.findings.held = std::max(prefix_match.findings.held, found.held);
        prefix_match.findings.met_damage = found.met_damage;
        const CacheTier source = found.is_remote ? CacheTier::remote : CacheTier::disk;
        if (found.prefix) resume_from(std::move(*found.prefix), found.priority, source, prefix_match);
        done(std::move(prefix_match));
    });
}

void TieredCache::keep(const kv::Snapshot& snapshot, size_t superseded, bool is_saved) {
    held_.insert(snapshot, superseded, is_saved);
    seen_.insert({.scope = snapshot.scope,
                  .tokens = snapshot.tokens,
                  .pages = std::vector<kv::Page>(snapshot.pages.size()),
                  .documents = snapshot.documents});
    seen_.trim(kSeenBytes);
}

void TieredCache::save(const kv::Snapshot& snapshot, size_t fresh) {
    if (disk_cache_ != nullptr) disk_cache_->save(snapshot, fresh);
}

void TieredCache::trim(std::span<const kv::Page> in_use) {
    save_all(held_.trim(ram_bytes_, in_use));
}

void TieredCache::save_checkpoints() {
    if (disk_cache_ != nullptr) save_all(held_.take_unsaved());
}

// Only the last page of such a snapshot can be new to the disk.
void TieredCache::save_all(const std::vector<kv::Snapshot>& snapshots) {
    for (const kv::Snapshot& snapshot : snapshots) save(snapshot, snapshot.tokens.size() - 1);
}

void TieredCache::erase(const CacheScope& scope, const Tokens& tokens, size_t kept) {
    const size_t needed = held_.erase(scope, tokens, kept);
    seen_.erase(scope, tokens, kept);
    if (disk_cache_ != nullptr) disk_cache_->erase(scope, tokens, std::max(kept, needed));
}

void TieredCache::claim(std::vector<CacheScope> scopes, const DocumentClaim& claim) {
    scopes.append_range(held_.claim(claim));
    scopes.append_range(seen_.claim(claim));
    if (disk_cache_ != nullptr && !scopes.empty()) disk_cache_->claim(scopes, claim);
}

std::vector<DocumentClaim> TieredCache::claims_from(const Invalidation& invalidation) const {
    std::vector<DocumentClaim> claims = held_.claims_from(invalidation);
    claims.append_range(seen_.claims_from(invalidation));
    return claims;
}

void TieredCache::forget(const Invalidation& invalidation) {
    held_.forget(invalidation);
    seen_.forget(invalidation);
    if (disk_cache_ != nullptr) disk_cache_->cancel(invalidation);
}

void TieredCache::clear_ram(const std::string& tenant) {
    held_.clear(tenant);
    seen_.clear(tenant);
}

}  // namespace reprise::scheduler
