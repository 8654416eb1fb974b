#include "documents/invalidation_worker.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "base/log.h"
#include "cache/disk/maintenance.h"

namespace reprise::documents {
namespace {

constexpr std::chrono::seconds kPollInterval{1};

/// A purge is repeated after this delay. By then every server has seen the invalidation, and their last
/// uploads have arrived.
constexpr std::chrono::seconds kSecondPassDelay{5};

/// A process may have been killed between a change and its purge, so a server starts by replaying this many
/// of the latest invalidations.
constexpr int64_t kReplayedInvalidations = 64;

constexpr size_t kMaxRetries = 4096;
constexpr int kMaxDoublings = 6;

[[noreturn]] void fail_unfinished() {
    throw Error(
        ErrorKind::unavailable,
        "the document was changed, but its old text's state could not yet be removed from the cache: a "
        "server goes on trying, and `reprise cache clear` removes it from the disk");
}

}  // namespace

InvalidationWorker::InvalidationWorker(DocumentDb& db, Replica* replica, const TokenFiles& token_files,
                                       std::filesystem::path cache, Listener forget, Listener on_purged)
    : db_(db),
      replica_(replica),
      token_files_(token_files),
      cache_(std::move(cache)),
      forget_(std::move(forget)),
      on_purged_(std::move(on_purged)),
      serial_(db.last_serial()) {}

std::shared_ptr<void> InvalidationWorker::listen(Listener listener) {
    const std::scoped_lock lock(mutex_);
    if (!thread_.joinable()) start();
    const auto place = listeners_.insert(listeners_.end(), std::move(listener));
    return {this, [place](InvalidationWorker* self) {
                const std::scoped_lock held(self->mutex_);
                self->listeners_.erase(place);
            }};
}

void InvalidationWorker::start() {
    int64_t earlier = serial_ - kReplayedInvalidations;
    for (Invalidation& invalidation : db_.invalidations_after(earlier))
        retries_.push_back({std::move(invalidation)});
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

void InvalidationWorker::repeat_purge(const DocumentName& name) {
    const std::scoped_lock lock(mutex_);
    int64_t earlier = db_.last_serial() - kReplayedInvalidations;
    for (const Invalidation& invalidation : db_.invalidations_after(earlier)) {
        if (invalidation.name != name) continue;
        if (!purge_disk(invalidation) || (replica_ != nullptr && !replica_->purge(invalidation)))
            fail_unfinished();
    }
}

void InvalidationWorker::apply_change(const ChangedDocument& document, const std::function<void()>& change) {
    const std::scoped_lock lock(mutex_);
    process_new(nullptr);
    change();
    process_new(&document);
}

void InvalidationWorker::catch_up() {
    const std::scoped_lock lock(mutex_);
    process_new(nullptr);
}

void InvalidationWorker::process_new(const ChangedDocument* own) {
    serial_ = std::min(serial_, db_.last_serial());  // A backup may have been restored.
    bool is_own_done = true;
    for (Invalidation& invalidation : db_.invalidations_after(serial_)) {
        const bool is_own = own != nullptr && own->name == invalidation.name;
        if (is_own) invalidation.successor.assign_range(own->successor);
        for (const Listener& listener : listeners_) listener(invalidation);
        const bool is_disk_purged = purge_disk(invalidation);
        if (is_own) is_own_done = (replica_ == nullptr || replica_->purge(invalidation)) && is_disk_purged;
        if (is_disk_purged && replica_ == nullptr) continue;
        if (retries_.size() == kMaxRetries) retries_.pop_front();
        // By the time of the retry the twin may be deleted, and then nothing would remove the state that it
        // inherits.
        invalidation.twin.reset();
        invalidation.successor = Tokens();
        retries_.push_back({.invalidation = std::move(invalidation), .due = Clock::now() + kSecondPassDelay});
    }
    if (!is_own_done) fail_unfinished();
}

bool InvalidationWorker::purge_disk(const Invalidation& invalidation) const try {
    if (disk::forget(cache_, invalidation) && on_purged_) on_purged_(invalidation);
    token_files_.forget(invalidation.name, invalidation.version);
    forget_(invalidation);
    return true;
} catch (const std::exception& failure) {
    log::warning("a deleted text's state is still in the disk cache: {}", failure.what());
    return false;
}

void InvalidationWorker::run_retries(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    for (size_t count = retries_.size(); count > 0 && !retries_.empty() && !stop.stop_requested(); --count) {
        Retry retry = std::move(retries_.front());
        retries_.pop_front();
        if (retry.due <= Clock::now()) {
            lock.unlock();
            const bool is_disk_purged = purge_disk(retry.invalidation);
            const bool is_done =
                (replica_ == nullptr || replica_->purge(retry.invalidation, stop)) && is_disk_purged;
            lock.lock();
            if (is_done) continue;
            retry.due = Clock::now() + kPollInterval * (1 << std::min(retry.tries++, kMaxDoublings));
        }
        retries_.push_back(std::move(retry));
    }
}

void InvalidationWorker::loop(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock sleeping(mutex);
    std::condition_variable_any never;
    for (; !stop.stop_requested(); never.wait_for(sleeping, stop, kPollInterval, [] { return false; })) {
        try {
            catch_up();
            if (replica_ != nullptr) {
                replica_->sync(stop);
                catch_up();
            }
            run_retries(stop);
        } catch (const std::exception& failure) {
            log::debug("deleted documents were not seen to: {}", failure.what());
        }
    }
}

}  // namespace reprise::documents
