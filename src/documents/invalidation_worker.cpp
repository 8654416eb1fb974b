#include "documents/invalidation_worker.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "base/log.h"
#include "cache/disk/maintenance.h"

namespace reprise::documents {
namespace {

constexpr std::chrono::seconds kTick{1};

/// By then every server has heard of an invalidation, and its last uploads have landed.
constexpr std::chrono::seconds kSecondPass{5};

/// A process may have been killed between a change and the purge, so a server begins by repeating this many.
constexpr int64_t kRepeated = 64;

constexpr size_t kMaxChores = 4096;
constexpr int kMaxDoublings = 6;

[[noreturn]] void fail_unfinished() {
    throw Error(
        ErrorKind::unavailable,
        "the document was changed, but its old text's state could not yet be removed from the cache: a "
        "server goes on trying, and `reprise cache clear` removes it from the disk");
}

}  // namespace

InvalidationWorker::InvalidationWorker(DocumentDb& db, Replica* replica, std::filesystem::path cache,
                                       Listener on_purged)
    : db_(db),
      replica_(replica),
      cache_(std::move(cache)),
      on_purged_(std::move(on_purged)),
      serial_(db.last_serial()) {}

void InvalidationWorker::listen(Listener listener) {
    const std::scoped_lock lock(mutex_);
    listener_ = std::move(listener);
    if (!listener_ || thread_.joinable()) return;
    int64_t earlier = serial_ - kRepeated;
    for (Invalidation& invalidation : db_.invalidations_after(earlier))
        chores_.push_back({std::move(invalidation)});
    thread_ = std::jthread([this](const std::stop_token& stop) { loop(stop); });
}

void InvalidationWorker::require_ready() const try {
    disk::require_writable(cache_);
} catch (const std::exception& failure) {
    throw Error(
        ErrorKind::unavailable,
        fmt::format("the document is unchanged, as its state cannot be removed from the cache ({}): try "
                    "again, or delete the folder {}",
                    failure.what(), cache_.string()));
}

void InvalidationWorker::repeat(const DocumentName& name) {
    const std::scoped_lock lock(mutex_);
    int64_t earlier = db_.last_serial() - kRepeated;
    for (const Invalidation& invalidation : db_.invalidations_after(earlier)) {
        if (invalidation.name != name) continue;
        if (!purge_disk(invalidation) || (replica_ != nullptr && !replica_->purge(invalidation)))
            fail_unfinished();
    }
}

void InvalidationWorker::after(const Subject& subject, const std::function<void()>& change) {
    const std::scoped_lock lock(mutex_);
    carry_out_news(nullptr);
    change();
    carry_out_news(&subject);
}

void InvalidationWorker::catch_up() {
    const std::scoped_lock lock(mutex_);
    carry_out_news(nullptr);
}

void InvalidationWorker::carry_out_news(const Subject* own) {
    serial_ = std::min(serial_, db_.last_serial());  // A backup may have been restored.
    bool is_own_done = true;
    for (Invalidation& invalidation : db_.invalidations_after(serial_)) {
        const bool is_own = own != nullptr && own->name == invalidation.name;
        if (is_own) invalidation.successor.assign_range(own->successor);
        if (listener_) listener_(invalidation);
        const bool is_off_the_disk = purge_disk(invalidation);
        if (is_own) is_own_done = (replica_ == nullptr || replica_->purge(invalidation)) && is_off_the_disk;
        if (is_off_the_disk && replica_ == nullptr) continue;
        if (chores_.size() == kMaxChores) chores_.pop_front();
        // By its turn the twin may be gone, and then nothing would remove what had passed to it.
        invalidation.twin.reset();
        invalidation.successor = Tokens();
        chores_.push_back({.invalidation = std::move(invalidation), .due = Clock::now() + kSecondPass});
    }
    if (!is_own_done) fail_unfinished();
}

bool InvalidationWorker::purge_disk(const Invalidation& invalidation) const try {
    if (disk::forget(cache_, invalidation) && on_purged_) on_purged_(invalidation);
    return true;
} catch (const std::exception& failure) {
    log::warning("a deleted text's state is still in the disk cache: {}", failure.what());
    return false;
}

void InvalidationWorker::do_chores(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    for (size_t count = chores_.size(); count > 0 && !chores_.empty() && !stop.stop_requested(); --count) {
        Chore chore = std::move(chores_.front());
        chores_.pop_front();
        if (chore.due <= Clock::now()) {
            lock.unlock();
            const bool is_off_the_disk = purge_disk(chore.invalidation);
            const bool is_done =
                (replica_ == nullptr || replica_->purge(chore.invalidation, stop)) && is_off_the_disk;
            lock.lock();
            if (is_done) continue;
            chore.due = Clock::now() + kTick * (1 << std::min(chore.tries++, kMaxDoublings));
        }
        chores_.push_back(std::move(chore));
    }
}

void InvalidationWorker::loop(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock sleeping(mutex);
    std::condition_variable_any never;
    for (; !stop.stop_requested(); never.wait_for(sleeping, stop, kTick, [] { return false; })) {
        try {
            catch_up();
            if (replica_ != nullptr) {
                replica_->tend(stop);
                catch_up();
            }
            do_chores(stop);
        } catch (const std::exception& failure) {
            log::debug("deleted documents were not seen to: {}", failure.what());
        }
    }
}

}  // namespace reprise::documents
