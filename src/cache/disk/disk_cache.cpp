#include "cache/disk/disk_cache.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "base/log.h"
#include "base/os/machine.h"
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

/// However few cores there are: files that the system has not cached are only read quickly if the disk has
/// many requests at once.
constexpr size_t kThreadsPerRestore = 8;

constexpr size_t kMaxRestores = 64;

}  // namespace

DiskCache::DiskCache(const std::filesystem::path& folder, const DiskLimits& limits, const Key& model,
                     kv::KvPool& memory, std::unique_ptr<LowerTier> lower, Env& env, Threading threading)
    : env_(env),
      threading_(threading),
      limits_(limits),
      budget_(limits.bytes),
      memory_(memory),
      read_folder_(folder, env, kLockTimeout),
      write_folder_(folder, env),
      restorer_(read_folder_, memory, threading == Threading::background ? kThreadsPerRestore : 1),
      model_(model),
      lower_(std::move(lower)),
      writes_(
          memory.shape(),
          [this](const WeakSnapshot& snapshot) {
              write([&](Index& index) {
                  Writer(write_folder_, index, limits_)
                      .save(snapshot, id_of_model(model_), memory_.shape(), writer_state_);
              });
          },
          [this] {
              const std::scoped_lock lock(mutex_);
              changed_.notify_all();
          },
          threading) {
    if (has_disk()) {
        announcement_ = write_folder_.announce(id_of_model(model));
        write([&](Index& index) {
            Writer writer(write_folder_, index, limits_);
            budget_ = writer.budget();
            writer.apply_budget();
        });
        if (budget_ != limits.bytes)
            log::info("the disk cache keeps its budget of {} MiB, which --cache-disk last set",
                      budget_ / kMiB);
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
                roots.insert_range(Writer(write_folder_, index, limits_).claim(claim));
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

void DiskCache::drop_abandoned_answer(const CacheScope& scope, Tokens prompt) {
    if (!has_disk()) return;
    writes_.run([this, root = root_of(scope), prompt = std::move(prompt)] {
        write(
            [&](Index& index) { Writer(write_folder_, index, limits_).drop_abandoned_answer(root, prompt); });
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
    look_up(std::move(next));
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

void DiskCache::look_up(PendingSearch pending) {
    PrefixLocation location;
    read_folder_.attempt([&](Index& index) {
        location = locate_prefix(index, root_of(pending.search.scope), pending.search, memory_.shape());
    });
    if (location.length == 0) {
        search_lower(std::move(pending.search), std::move(location.found), std::move(pending.done));
        return;
    }
    const auto is_over = [](const std::future<void>& task) {
        return task.wait_for(0s) == std::future_status::ready;
    };
    restores_.remove_if(is_over);
    if (restores_.size() == kMaxRestores) restores_.pop_front();  // Waits for it.

    // A deferred task runs on this thread, which is also how it goes on if no thread can be started.
    const std::launch policy =
        threading_ == Threading::manual ? std::launch::deferred : std::launch::async | std::launch::deferred;
    const auto work =
        std::make_shared<std::pair<PendingSearch, PrefixLocation>>(std::move(pending), std::move(location));
    std::future<void> task = std::async(policy, [this, work] {
        auto [search, place] = std::move(*work);  // The future outlasts the restore, and must hold no page.
        restore(std::move(search), place);
    });
    if (task.wait_for(0s) == std::future_status::deferred) {
        task.get();
    } else {
        restores_.push_back(std::move(task));
    }
}

void DiskCache::restore(PendingSearch pending, const PrefixLocation& location) {
    DiskResult found = restorer_.restore(pending.search, location);
    if (!found.lost.empty() || !found.unreadable.empty()) {
        writes_.run([this, lost = std::move(found.lost), unreadable = std::move(found.unreadable)] {
            writer_state_.cursors.clear();
            writer_state_.note_unreadable(unreadable);
            if (!lost.empty())
                write([&](Index& index) { Writer(write_folder_, index, limits_).remove_lost(lost); });
        });
    }
    search_lower(std::move(pending.search), std::move(static_cast<TierResult&>(found)),
                 std::move(pending.done));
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
