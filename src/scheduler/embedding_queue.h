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

/// Runs an embedder on a thread of its own, for any number of callers. The passages of requests that wait
/// together share batches and take turns, so that a large request holds no small one up. So do tenants,
/// however many requests each has.
class EmbeddingQueue {
public:
    explicit EmbeddingQueue(std::unique_ptr<engine::Embedder> embedder);
    EmbeddingQueue(const EmbeddingQueue&) = delete;
    EmbeddingQueue& operator=(const EmbeddingQueue&) = delete;
    ~EmbeddingQueue();

    [[nodiscard]] const engine::Embedder::Traits& traits() const { return embedder_->traits(); }

    /// Waits for the embeddings of `passages`, each of which has from one to traits().longest tokens.
    /// Throws an `unavailable` Error once the queue is stopped or `is_wanted` says no, and an `internal` one
    /// if the model fails.
    std::vector<engine::Embedding> embed(std::span<const engine::EmbeddingInput> passages,
                                         const std::function<bool()>& is_wanted,
                                         std::string_view tenant = "default");

    /// Adds what was computed here to `usage`.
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
    std::list<Request*> waiting_;  ///< Those with passages that no batch has taken, the next in turn first.
    SchedulerStats stats_;
    bool is_stopped_ = false;
    std::jthread thread_;
};

}  // namespace reprise::scheduler
