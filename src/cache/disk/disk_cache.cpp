#include "cache/disk/disk_cache.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "cache/disk/claim.h"
#include "cache/disk/probe.h"
#include "model/adapters/adapters.h"

namespace reprise::disk {
namespace {

using namespace std::chrono_literals;

/// Page faults take as long as reading the state, so this much memory is prefaulted for the first restore.
constexpr uint64_t kFirstRestoreBytes = uint64_t{48} << 20U;

// How long a search waits for queued writes, and for a locked index.
constexpr auto kWriteTimeout = 2s;
constexpr auto kLockTimeout = 500ms;

constexpr auto kLowerFlushTimeout = 750ms;
constexpr size_t kMaxReadThreads = 8;

}  // namespace

DiskCache::DiskCache(const std::filesystem::path& folder, const DiskLimits& limits, const Key& model,
                     kv::KvPool& memory, std::unique_ptr<LowerTier> lower, Env& env, Threading threading)
    : env_(env),
      read_threads_(std::min(env.usable_cores(), kMaxReadThreads)),
      limits_(limits),
      memory_(memory),
      read_folder_(folder, env, kLockTimeout),
      write_folder_(folder, env),
      model_(model),
      lower_(std::move(lower)),
      writes_(
          memory.shape(),
          [this](const WeakSnapshot& snapshot) {
              write([&](Index& index) {
                  Writer(write_folder_, index, limits_).save(snapshot, memory_.shape(), writer_state_);
              });
          },
          [this] {
              const std::scoped_lock lock(mutex_);
              changed_.notify_all();
          },
          threading) {
    if (has_disk()) {
        write([&](Index& index) { Writer(write_folder_, index, limits_).shrink(); });
        read_folder_.attempt([](Index& /*index*/) {});  // Open it now, not during the first request.
        writes_.run([this] { write([&](Index& index) { check_after_boot(index); }); });
        if (threading == Threading::background)
            reader_ = std::jthread([this](const std::stop_token& stop) { read_loop(stop); });
    }
    memory.full().prepare(is_shared() ? kFirstRestoreBytes : std::min<uint64_t>(bytes_, kFirstRestoreBytes));
}

DiskCache::~DiskCache() = default;

Key DiskCache::root_of(const CacheScope& scope) const {
    Hasher hasher;
    hasher.value(model_).text(scope.tenant).text(scope.salt);
    for (const auto& [digest, scale] : scope.adapters)
        hasher.value(digest).value(std::bit_cast<uint32_t>(scale));
    if (const auto merged = model::adapter_merge_identity(scope.adapters.size()); !merged.empty())
        hasher.text(merged);
    return hasher.finish();
}

void DiskCache::write(const std::function<void(Index&)>& work) {
    const Clock::time_point start = env_.now();
    const bool succeeded = write_folder_.attempt([&](Index& index) {
        work(index);
        bytes_ = index.charged_bytes();
    });
    // Drop the queued writes too: each would be as slow to fail as this one.
    if (!succeeded && env_.now() - start > kWriteTimeout)
        writes_.cancel([](const WeakSnapshot& /*snapshot*/) { return true; });
}

/// Nothing in the folder is synced, so after a power cut the index may be torn, or may not list every file.
void DiskCache::check_after_boot(Index& index) {
    const std::string boot = env_.boot_id();
    if (index.checked_boot() == boot) return;
    index.check_integrity();
    write_folder_.sweep(index);
    index.set_checked_boot(boot);  // Last, so that a check that fails is repeated at the next start.
}

void DiskCache::search(PrefixQuery search, std::function<void(TierResult)> done) {
    if (!has_disk()) {
        search_lower(std::move(search), {}, std::move(done));
        return;
    }
    const uint64_t ticket = writes_.ticket_for(search);
    const std::scoped_lock lock(mutex_);
    searches_.push_back({.search = std::move(search),
                         .done = std::move(done),
                         .ticket = ticket,
                         .deadline = env_.now() + kWriteTimeout});
    changed_.notify_all();
}

void DiskCache::locate(const CacheScope& scope, Tokens tokens, std::function<void(size_t)> done) {
    writes_.run([this, root = root_of(scope), tokens = std::move(tokens), done = std::move(done)] {
        size_t length = 0;
        if (has_disk()) {
            write([&](Index& index) {
                length = resumable_prefix(write_folder_, index, root, tokens, memory_.shape());
            });
        }
        done(length);
    });
}

void DiskCache::save(const kv::Snapshot& snapshot, size_t first_unsaved) {
    const Key root = root_of(snapshot.scope);
    if (has_disk()) writes_.save(root, snapshot, first_unsaved);
    if (lower_ && std::ranges::none_of(snapshot.documents, &DocumentSpan::is_private))
        lower_->save(root, snapshot, first_unsaved);
}

void DiskCache::claim(std::span<const CacheScope> scopes, const DocumentClaim& claim) {
    std::set<Key> known;
    for (const CacheScope& scope : scopes) known.insert(root_of(scope));
    writes_.run([this, claim, roots = std::move(known)]() mutable {
        if (has_disk()) {
            write([&](Index& index) {
                sqlite::Transaction transaction = index.begin();
                if (!index.is_invalidated(claim.span)) roots.insert_range(mark_claim(index, claim));
                transaction.commit();
            });
        }
        if (!lower_) return;
        for (const Key& root : roots) lower_->claim(root, claim);
    });
}

void DiskCache::erase(const CacheScope& scope, Tokens tokens, size_t kept) {
    writes_.run([this, root = root_of(scope), tokens = std::move(tokens), kept] {
        size_t needed = 0;
        writer_state_.cursors.clear();
        if (has_disk()) {
            write([&](Index& index) {
                needed = Writer(write_folder_, index, limits_).remove_sequence(root, tokens, kept);
            });
        }
        if (lower_) lower_->erase(root, tokens, std::max(kept, needed));
    });
}

void DiskCache::cancel(const Invalidation& invalidation) {
    // The disk's writer sees the invalidation in the index, so only its cursors need to be dropped.
    writes_.run([this] { writer_state_.cursors.clear(); });
    if (lower_) lower_->cancel(invalidation);
}

size_t DiskCache::resumable(const CacheScope& scope, TokenSpan tokens) {
    size_t length = 0;
    if (has_disk()) {
        writes_.run([&] {
            write([&](Index& index) {
                length = resumable_prefix(write_folder_, index, root_of(scope), tokens, memory_.shape());
            });
        });
        writes_.wait(writes_.ticket_for_all());
    }
    return length;
}

std::vector<size_t> DiskCache::probe(const std::string& tenant, std::span<const cache::PagedPrompt> prompts) {
    constexpr size_t kPromptsPerTurn = 64;  // So that writes are not held up for long.
    std::vector<size_t> lengths(prompts.size());
    for (size_t first = 0; has_disk() && first < prompts.size(); first += kPromptsPerTurn) {
        const auto some = prompts.subspan(first, std::min(kPromptsPerTurn, prompts.size() - first));
        writes_.run([&] {
            write([&](Index& index) {
                std::ranges::copy(probe_prefixes(write_folder_, index, tag_of(tenant), some, memory_.shape()),
                                  &lengths[first]);
            });
        });
        writes_.wait(writes_.ticket_for_all());
    }
    return lengths;
}

int64_t DiskCache::epoch() {
    int64_t epoch = 0;
    if (has_disk()) {
        writes_.run([&] { write([&](Index& index) { epoch = index.epoch(); }); });
        writes_.wait(writes_.ticket_for_all());
    }
    return epoch;
}

void DiskCache::flush(std::optional<Clock::time_point> deadline) {
    writes_.wait(writes_.ticket_for_all());
    if (lower_) lower_->flush(deadline.value_or(env_.now() + kLowerFlushTimeout));
}

/// The caller must hold `mutex_`.
std::deque<DiskCache::PendingSearch>::iterator DiskCache::first_ready_search() {
    return std::ranges::find_if(searches_, [&, now = env_.now()](const PendingSearch& pending) {
        return pending.deadline <= now || writes_.is_done(pending.ticket);
    });
}

bool DiskCache::run_next_search() {
    std::unique_lock lock(mutex_);
    const auto ready = first_ready_search();
    if (ready == searches_.end()) return false;
    PendingSearch next = std::move(*ready);
    searches_.erase(ready);
    lock.unlock();
    read(std::move(next.search), std::move(next.done));
    return true;
}

void DiskCache::read_loop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !searches_.empty(); })) {
        changed_.wait_for(lock, stop, searches_.front().deadline - env_.now(),
                          [&] { return first_ready_search() != searches_.end(); });
        if (stop.stop_requested()) return;
        lock.unlock();
        run_next_search();
        lock.lock();
    }
}

void DiskCache::read(PrefixQuery search, std::function<void(TierResult)> done) {
    DiskResult found;
    read_folder_.attempt([&](Index& index) {
        found = read_prefix(read_folder_, index, root_of(search.scope), search, memory_, read_threads_);
    });
    if (!found.lost.empty() || !found.unreadable.empty()) {
        writes_.run([this, lost = std::move(found.lost), unreadable = std::move(found.unreadable)] {
            writer_state_.cursors.clear();
            writer_state_.note_unreadable(unreadable);
            if (!lost.empty())
                write([&](Index& index) { Writer(write_folder_, index, limits_).remove_lost(lost); });
        });
    }
    search_lower(std::move(search), std::move(static_cast<TierResult&>(found)), std::move(done));
}

/// Asks the lower tier to extend what the disk has `found`.
void DiskCache::search_lower(PrefixQuery search, TierResult found, std::function<void(TierResult)> done) {
    if (!lower_ || (found.prefix && found.prefix->length == search.limit)) {
        search = {};
        done(std::move(found));
        return;
    }
    if (found.prefix) {
        search.start = *found.prefix;
        search.held = std::max(search.held, found.prefix->length);
    }
    const Key root = root_of(search.scope);
    lower_->search(root, std::move(search),
                   [found = std::move(found), done = std::move(done)](TierResult lower) mutable {
                       found.held = std::max(found.held, lower.held);
                       found.met_damage = (found.met_damage && !lower.prefix) || lower.met_damage;
                       found.met_io_error = found.met_io_error && !lower.prefix;
                       if (lower.matched > found.matched) {
                           found.matched = lower.matched;
                           found.continuation = std::move(lower.continuation);
                       }
                       if (lower.prefix) {
                           found.prefix = std::move(lower.prefix);
                           found.priority = lower.priority;
                           found.is_remote = true;
                       }
                       done(std::move(found));
                   });
}

}  // namespace reprise::disk
