#include "cache/remote/tier.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "cache/remote/fetch.h"
#include "cache/remote/removal.h"
#include "cache/remote/upload.h"

namespace reprise::remote {
namespace {

constexpr size_t kSearchThreads = 4;

/// How long a search waits for this server's own pending uploads. With kReadTimeout after it, that is under a
/// second.
constexpr std::chrono::milliseconds kUploadWait{150};

class TierImpl final : public disk::LowerTier {
public:
    TierImpl(std::shared_ptr<RemoteStore> store, kv::KvPool& memory)
        : store_(std::move(store)),
          memory_(memory),
          writes_(
              memory.shape(),
              [this](const disk::WeakSnapshot& snapshot) {
                  attempt([&](Bucket& bucket, const Timeout& timeout) {
                      upload(bucket, snapshot, memory_.shape(), cursors_, timeout);
                  });
              },
              [] {}) {
        while (searchers_.size() < kSearchThreads)
            searchers_.emplace_back([this](const std::stop_token& stop) { search_loop(stop); });
    }
    TierImpl(const TierImpl&) = delete;
    TierImpl& operator=(const TierImpl&) = delete;
    ~TierImpl() override { closing_.request_stop(); }

    void search(const Key& root, disk::PrefixQuery search,
                std::function<void(disk::TierResult)> done) override {
        const std::scoped_lock lock(mutex_);
        searches_.push_back({root, std::move(search), std::move(done)});
        search_queued_.notify_one();
    }

    void save(const Key& root, const kv::Snapshot& snapshot, size_t first_unsaved) override {
        if (store_->is_up()) writes_.save(root, snapshot, first_unsaved);
    }

    void claim(const Key& root, const DocumentClaim& claim) override {
        writes_.run([this, root, claim] {
            attempt([&](Bucket& bucket, const Timeout& timeout) {
                write_claim_trace(bucket, root, claim, timeout);
            });
        });
    }

    void erase(const Key& root, Tokens tokens, size_t kept) override {
        writes_.run([this, root, tokens = std::move(tokens), kept] {
            cursors_.clear();
            attempt([&](Bucket& bucket, const Timeout& timeout) {
                remove_sequence(bucket, disk::PrefixHashes(root, tokens), kept, timeout);
            });
        });
    }

    void cancel(const Invalidation& invalidation) override {
        writes_.cancel([&](const disk::WeakSnapshot& snapshot) {
            return std::ranges::any_of(snapshot.documents,
                                       [&](const DocumentSpan& span) { return invalidation.covers(span); });
        });
    }

    void flush(Clock::time_point deadline) override {
        if (store_->is_up()) writes_.wait(writes_.ticket_for_all(), deadline);
    }

private:
    struct PendingSearch {
        Key root{};
        disk::PrefixQuery search;
        std::function<void(disk::TierResult)> done;
    };

    void attempt(const std::function<void(Bucket&, const Timeout&)>& work) {
        if (closing_.stop_requested()) return;
        store_->attempt(
            [&](Bucket& bucket) { work(bucket, {.idle = kWriteTimeout, .stop = closing_.get_token()}); });
    }

    void search_loop(const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        while (search_queued_.wait(lock, stop, [&] { return !searches_.empty(); }) &&
               !stop.stop_requested()) {
            PendingSearch pending = std::move(searches_.front());
            searches_.pop_front();
            lock.unlock();
            run_search(std::move(pending));
            lock.lock();
        }
    }

    void run_search(PendingSearch pending) {
        Fetched fetched;
        try {
            if (store_->is_up()) writes_.wait(writes_.ticket_for(pending.search), Clock::now() + kUploadWait);
            fetched = fetch_prefix(*store_, bandwidths_, pending.root, pending.search, memory_,
                                   closing_.get_token());
        } catch (const std::exception& failure) {
            log::debug("remote cache: {}", failure.what());
        }
        if (!fetched.unreadable.empty()) {
            writes_.run([this, names = std::move(fetched.unreadable)] {
                attempt([&](Bucket& bucket, const Timeout& timeout) { bucket.remove(names, timeout); });
            });
        }
        pending.search = {};
        pending.done(std::move(static_cast<disk::TierResult&>(fetched)));
    }

    std::shared_ptr<RemoteStore> store_;
    kv::KvPool& memory_;
    std::stop_source closing_;
    Bandwidths bandwidths_;
    UploadCursors cursors_;
    disk::WriteQueue writes_;

    std::mutex mutex_;
    std::condition_variable_any search_queued_;
    std::deque<PendingSearch> searches_;
    std::vector<std::jthread> searchers_;
};

}  // namespace

std::unique_ptr<disk::LowerTier> make_tier(std::shared_ptr<RemoteStore> store, kv::KvPool& memory) {
    store->check_once();
    return std::make_unique<TierImpl>(std::move(store), memory);
}

}  // namespace reprise::remote
