#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "cache/disk/search.h"

namespace reprise::disk {

/// A Snapshot that does not keep its state alive. State that is freed before its turn is not written.
struct WeakSnapshot {
    struct Checkpoint {
        size_t position;
        std::weak_ptr<const kv::Checkpoint> state;
        kv::Priority priority;
    };

    Key root{};
    CacheScope scope;
    Tokens tokens;
    size_t first_unsaved = 0;  ///< Tokens before this were saved or found earlier, but may since be evicted.
    std::vector<std::weak_ptr<std::byte>> pages;
    std::vector<Checkpoint> checkpoints;
    std::vector<DocumentSpan> documents;
};

/// Who runs a queue's work.
enum class Threading : uint8_t {
    background,  ///< Its own thread.
    manual,      ///< Its single caller, one item at a time, so that a simulation can be replayed exactly.
};

/// A tier's writer thread and its bounded queue. Any thread may call.
class WriteQueue {
public:
    /// The most state that the queue keeps alive. It may overshoot by one page or checkpoint.
    static constexpr uint64_t kBytes = uint64_t{64} << 20U;

    /// The callbacks run on the queue's thread, and must not throw: `save` for each snapshot, and `on_done`
    /// after every item.
    WriteQueue(kv::KvSpec shape, std::function<void(const WeakSnapshot&)> save, std::function<void()> on_done,
               Threading threading = Threading::background);
    WriteQueue(const WriteQueue&) = delete;
    WriteQueue& operator=(const WriteQueue&) = delete;

    /// Finishes the queued work.
    ~WriteQueue();

    /// Queues a snapshot, and keeps its checkpoints and its pages from token `first_unsaved` on alive, up to
    /// kBytes. The rest is written only if something else still holds it. An overloaded queue drops the
    /// snapshot.
    void save(const Key& root, const kv::Snapshot& snapshot, size_t first_unsaved);

    /// Queues other work, which is never dropped and must not throw.
    void run(std::function<void()> callback);

    /// Drops the queued snapshots for which `unwanted` is true.
    void cancel(const std::function<bool(const WeakSnapshot&)>& unwanted);

    /// A ticket is a position in the queue, for is_done() and wait(). This one covers the queued snapshots
    /// that could lengthen the result of `search`.
    [[nodiscard]] uint64_t ticket_for(const PrefixQuery& search) const;
    [[nodiscard]] uint64_t ticket_for_all() const;

    [[nodiscard]] bool is_done(uint64_t ticket) const;
    void wait(uint64_t ticket, std::optional<std::chrono::steady_clock::time_point> deadline = {});

    /// Runs the oldest item. Returns false if there is none. Only for Threading::manual, where wait() also
    /// runs items instead of blocking.
    bool run_next();

private:
    struct Item {
        std::function<void()> callback;
        std::optional<WeakSnapshot> snapshot;
        std::vector<std::shared_ptr<const void>> kept;
        uint64_t bytes = 0;
        bool has_begun = false;
    };

    void push(Item item);
    void loop(const std::stop_token& stop);

    kv::KvSpec shape_;
    std::function<void(const WeakSnapshot&)> save_;
    std::function<void()> on_done_;
    Threading threading_;

    mutable std::mutex mutex_;
    std::condition_variable_any changed_;
    std::deque<Item> queue_;
    uint64_t done_ = 0;
    uint64_t bytes_ = 0;
    uint64_t largest_ = 0;  ///< The largest item, by which the queue may have overshot.
    std::jthread thread_;   ///< Finishes the queue before it ends.
};

}  // namespace reprise::disk
