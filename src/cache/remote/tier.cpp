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

constexpr size_t kSearchesAtOnce = 4;

/// How long a search waits for this server's own uploads. With the silence after it, that is under a second.
constexpr std::chrono::milliseconds kUploadPatience{150};

class Tier final : public disk::LowerTier {
public:
    Tier(std::shared_ptr<RemoteStore> link, kv::KvPool& memory)
        : link_(std::move(link)),
          memory_(memory),
          writes_(
              memory.shape(),
              [this](const disk::WeakSnapshot& snapshot) {
                  attempt([&](Bucket& bucket, const Timeout& timeout) {
                      upload(bucket, snapshot, memory_.shape(), marks_, timeout);
                  });
              },
              [] {}) {
        while (searchers_.size() < kSearchesAtOnce)
            searchers_.emplace_back([this](const std::stop_token& stop) { search_loop(stop); });
    }
    Tier(const Tier&) = delete;
    Tier& operator=(const Tier&) = delete;
    ~Tier() override { closing_.request_stop(); }

    void search(const Key& root, disk::PrefixQuery search,
                std::function<void(disk::TierResult)> done) override {
        const std::scoped_lock lock(mutex_);
        searches_.push_back({root, std::move(search), std::move(done)});
        asked_.notify_one();
    }

    void save(const Key& root, const kv::Snapshot& snapshot, size_t fresh) override {
        if (link_->is_up()) writes_.save(root, snapshot, fresh);
    }

    void claim(const Key& root, const DocumentClaim& claim) override {
        writes_.run([this, root, claim] {
            attempt(
                [&](Bucket& bucket, const Timeout& timeout) { trace_claim(bucket, root, claim, timeout); });
        });
    }

    void erase(const Key& root, Tokens tokens, size_t kept) override {
        writes_.run([this, root, tokens = std::move(tokens), kept] {
            marks_.clear();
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
        if (link_->is_up()) writes_.wait(writes_.ticket_for_all(), deadline);
    }

private:
    struct Asked {
        Key root{};
        disk::PrefixQuery search;
        std::function<void(disk::TierResult)> done;
    };

    void attempt(const std::function<void(Bucket&, const Timeout&)>& work) {
        if (closing_.stop_requested()) return;
        link_->attempt(
            [&](Bucket& bucket) { work(bucket, {.silence = kWriteSilence, .stop = closing_.get_token()}); });
    }

    void search_loop(const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        while (asked_.wait(lock, stop, [&] { return !searches_.empty(); }) && !stop.stop_requested()) {
            Asked asked = std::move(searches_.front());
            searches_.pop_front();
            lock.unlock();
            answer(std::move(asked));
            lock.lock();
        }
    }

    void answer(Asked asked) {
        Fetched fetched;
        try {
            if (link_->is_up())
                writes_.wait(writes_.ticket_for(asked.search), Clock::now() + kUploadPatience);
            fetched = fetch_prefix(*link_, speeds_, asked.root, asked.search, memory_, closing_.get_token());
        } catch (const std::exception& failure) {
            log::debug("remote cache: {}", failure.what());
        }
        if (!fetched.unreadable.empty()) {
            writes_.run([this, names = std::move(fetched.unreadable)] {
                attempt([&](Bucket& bucket, const Timeout& timeout) { bucket.remove(names, timeout); });
            });
        }
        asked.search = {};
        asked.done(std::move(static_cast<disk::TierResult&>(fetched)));
    }

    std::shared_ptr<RemoteStore> link_;
    kv::KvPool& memory_;
    std::stop_source closing_;
    Bandwidths speeds_;
    UploadMarks marks_;
    disk::WriteQueue writes_;

    std::mutex mutex_;
    std::condition_variable_any asked_;
    std::deque<Asked> searches_;
    std::vector<std::jthread> searchers_;
};

}  // namespace

std::unique_ptr<disk::LowerTier> make_tier(std::shared_ptr<RemoteStore> link, kv::KvPool& memory) {
    link->greet();
    return std::make_unique<Tier>(std::move(link), memory);
}

}  // namespace reprise::remote
