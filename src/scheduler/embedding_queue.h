#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "engine/embedding/embedder.h"
#include "scheduler/status.h"

namespace reprise::scheduler {

/// Runs an embedder on its own thread, for any number of callers. Batches are filled round-robin across
/// tenants, and across each tenant's requests, so that a large request does not block small ones.
class EmbeddingQueue {
public:
    explicit EmbeddingQueue(std::unique_ptr<engine::Embedder> embedder);
    EmbeddingQueue(const EmbeddingQueue&) = delete;
    EmbeddingQueue& operator=(const EmbeddingQueue&) = delete;
    ~EmbeddingQueue();

    [[nodiscard]] const engine::Embedder::Traits& traits() const { return embedder_->traits(); }

    /// Blocks until `passages` are embedded. Each must have from one to traits().longest tokens. Throws an
    /// `unavailable` Error once the queue is stopped or `is_wanted` returns false, and an `internal` one if
    /// the model fails.
    std::vector<engine::Embedding> embed(std::span<const engine::EmbeddingInput> passages,
                                         const std::function<bool()>& is_wanted,
                                         std::string_view tenant = "default");

    /// Returns `stats` with this queue's counts added.
    [[nodiscard]] SchedulerStats added_to(SchedulerStats stats) const;

    /// Ends every request with an Error.
    void stop();

private:
    struct Request;
    struct Batch;

    void work();
    Batch take_batch();
    void fail(Request& request, std::exception_ptr failure);

    std::unique_ptr<engine::Embedder> embedder_;
    mutable std::mutex mutex_;
    std::condition_variable has_work_;
    std::list<Request*> waiting_;  ///< Requests with passages left to batch, the next one first.
    SchedulerStats stats_;
    bool is_stopped_ = false;
    std::jthread thread_;
};

}  // namespace reprise::scheduler
