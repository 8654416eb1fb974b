#include "scheduler/tiered_cache.h"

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

void resume_from(pages::Prefix prefix, pages::Rank rank, Source source, Resumption& resumption) {
    resumption.findings.cached = prefix.length;
    resumption.source = prefix.length > 0 ? source : Source::none;
    resumption.prefix = std::move(prefix);
    resumption.rank = rank;
}

}  // namespace

void Resumption::note(TokenSpan prompt, size_t matched, TokenSpan onward) {
    if (std::pair(matched, !onward.empty()) <= std::pair(findings.matched, findings.forks)) return;
    findings.matched = matched;
    findings.forks = !onward.empty();
    nearest.assign_range(prompt.first(matched));
    nearest.append_range(onward.first(std::min(onward.size(), cache::kSampleTokens)));
}

Tiers::Tiers(const pages::Shape& shape, uint64_t ram_bytes, cache::PrefixTree::Limits limits,
             store::Archive* archive)
    : ram_bytes_(ram_bytes), archive_(archive), held_(shape, limits), seen_({}, {}) {}

void Tiers::close() {
    if (archive_ == nullptr || std::exchange(is_closed_, true)) return;
    const auto deadline = store::Archive::Clock::now() + kExitPatience;
    // One at a time, so that the queue drops none; and before the tree lets go of what the queue points to.
    for (const pages::Snapshot& snapshot : held_.take_unsaved()) {
        archive_->save(snapshot, snapshot.tokens.size());
        archive_->flush(deadline);
    }
    archive_->flush(deadline);
}

bool Tiers::is_shared() const {
    return archive_ != nullptr && archive_->is_shared();
}

void Tiers::search(const Scope& scope, const Request& request, size_t limit,
                   std::function<void(Resumption)> done) {
    const Tokens& prompt = request.prompt;
    const cache::Match seen = seen_.find(scope, prompt, limit);
    const cache::Match held = held_.find(scope, prompt, limit);
    Resumption resumption{.findings = {.length = prompt.size(), .held = held.held}};
    resumption.note(prompt, seen.held, seen.onward);
    resumption.note(prompt, held.held, held.onward);
    resume_from(held.prefix, held.rank, Source::ram, resumption);
    if (archive_ == nullptr || held.prefix.length == limit) {
        done(std::move(resumption));
        return;
    }
    store::Search search{.scope = scope,
                         .tokens = prompt,
                         .limit = limit,
                         .start = held.prefix,
                         .held = held.held,
                         .seconds_per_token = seconds_per_token_};
    for (const Request::Document& document : request.documents)
        search.landmarks.push_back(cache::document_checkpoint(document.end));
    archive_->search(std::move(search), [prompt, resumption = std::move(resumption),
                                         done = std::move(done)](store::Found found) mutable {
        resumption.note(prompt, found.matched, found.onward);
        resumption.findings.held = std::max(resumption.findings.held, found.held);
        resumption.findings.met_damage = found.met_damage;
        const Source source = found.is_remote ? Source::remote : Source::disk;
        if (found.prefix) resume_from(std::move(*found.prefix), found.rank, source, resumption);
        done(std::move(resumption));
    });
}

void Tiers::keep(const pages::Snapshot& snapshot, size_t superseded, bool is_saved) {
    held_.insert(snapshot, superseded, is_saved);
    seen_.insert({.scope = snapshot.scope,
                  .tokens = snapshot.tokens,
                  .pages = std::vector<pages::Page>(snapshot.pages.size()),
                  .documents = snapshot.documents});
    seen_.trim(kSeenBytes);
}

void Tiers::save(const pages::Snapshot& snapshot, size_t fresh) {
    if (archive_ != nullptr) archive_->save(snapshot, fresh);
}

void Tiers::trim(std::span<const pages::Page> in_use) {
    save_all(held_.trim(ram_bytes_, in_use));
}

void Tiers::save_checkpoints() {
    if (archive_ != nullptr) save_all(held_.take_unsaved());
}

// Only the last page of such a snapshot can be new to the disk.
void Tiers::save_all(const std::vector<pages::Snapshot>& snapshots) {
    for (const pages::Snapshot& snapshot : snapshots) save(snapshot, snapshot.tokens.size() - 1);
}

void Tiers::erase(const Scope& scope, const Tokens& tokens, size_t kept) {
    const size_t needed = held_.erase(scope, tokens, kept);
    seen_.erase(scope, tokens, kept);
    if (archive_ != nullptr) archive_->erase(scope, tokens, std::max(kept, needed));
}

void Tiers::claim(std::vector<Scope> scopes, const Claim& claim) {
    scopes.append_range(held_.claim(claim));
    scopes.append_range(seen_.claim(claim));
    if (archive_ != nullptr && !scopes.empty()) archive_->claim(scopes, claim);
}

std::vector<Claim> Tiers::claims_from(const Retirement& retirement) const {
    std::vector<Claim> claims = held_.claims_from(retirement);
    claims.append_range(seen_.claims_from(retirement));
    return claims;
}

void Tiers::forget(const Retirement& retirement) {
    held_.forget(retirement);
    seen_.forget(retirement);
    if (archive_ != nullptr) archive_->cancel(retirement);
}

void Tiers::clear_ram(const std::string& tenant) {
    held_.clear(tenant);
    seen_.clear(tenant);
}

}  // namespace reprise::scheduler
