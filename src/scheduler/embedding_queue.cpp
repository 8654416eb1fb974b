#include "scheduler/embedding_queue.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "engine/engine.h"

namespace reprise::scheduler {
namespace {

constexpr std::chrono::milliseconds kPollTime{50};

std::exception_ptr unavailable(const char* message) {
    return std::make_exception_ptr(Error(ErrorKind::unavailable, message));
}

std::exception_ptr stopping() {
    return unavailable("the server is shutting down: send the request again");
}

bool is_finite(const engine::Embedding& embedding) {
    return std::ranges::all_of(embedding, [](float element) { return std::isfinite(element); });
}

}  // namespace

/// Lives on its caller's stack, and is guarded by the queue's mutex.
struct EmbeddingQueue::Request {
    std::string_view tenant;
    std::span<const engine::EmbeddingInput> passages;
    std::vector<engine::Embedding> embeddings;
    size_t taken = 0;
    size_t running = 0;
    std::exception_ptr failure;
    std::condition_variable ended;

    [[nodiscard]] bool has_ended() const { return running == 0 && (failure || taken == passages.size()); }
};

struct EmbeddingQueue::Batch {
    std::vector<const engine::EmbeddingInput*> passages;
    std::vector<Request*> owners;  ///< The request of each passage.
    size_t tokens = 0;
};

EmbeddingQueue::EmbeddingQueue(std::unique_ptr<engine::Embedder> embedder)
    : embedder_(std::move(embedder)), thread_([this] { work(); }) {}

EmbeddingQueue::~EmbeddingQueue() {
    stop();
}

std::vector<engine::Embedding> EmbeddingQueue::embed(std::span<const engine::EmbeddingInput> passages,
                                                     const std::function<bool()>& is_wanted,
                                                     std::string_view tenant) {
    if (passages.empty()) return {};
    Request request{.tenant = tenant,
                    .passages = passages,
                    .embeddings = std::vector<engine::Embedding>(passages.size())};
    std::unique_lock lock(mutex_);
    if (is_stopped_) std::rethrow_exception(stopping());
    waiting_.push_back(&request);
    has_work_.notify_one();
    while (!request.ended.wait_for(lock, kPollTime, [&] { return request.has_ended(); })) {
        if (!is_wanted()) fail(request, unavailable("the client has left"));
    }
    if (request.failure) std::rethrow_exception(request.failure);
    return std::move(request.embeddings);
}

SchedulerStats EmbeddingQueue::added_to(SchedulerStats stats) const {
    const std::scoped_lock lock(mutex_);
    stats.computed_tokens += stats_.computed_tokens;
    stats.prompt_seconds += stats_.prompt_seconds;
    stats.batches += stats_.batches;
    stats.batch_requests += stats_.batch_requests;
    stats.longest_sequence = std::max(stats.longest_sequence, stats_.longest_sequence);
    stats.active += stats_.active;
    stats.waiting += static_cast<size_t>(std::ranges::count(waiting_, 0, &Request::running));
    return stats;
}

void EmbeddingQueue::stop() {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = true;
    while (!waiting_.empty()) fail(*waiting_.front(), stopping());
    has_work_.notify_one();
}

void EmbeddingQueue::fail(Request& request, std::exception_ptr failure) {
    if (!request.failure) request.failure = std::move(failure);
    waiting_.remove(&request);
    request.ended.notify_one();
}

EmbeddingQueue::Batch EmbeddingQueue::take_batch() {
    Batch batch;
    while (!waiting_.empty() && batch.passages.size() < traits().batch_inputs) {
        Request& request = *waiting_.front();
        const engine::EmbeddingInput& next = request.passages[request.taken];
        if (batch.tokens > 0 && batch.tokens + next.tokens.size() > traits().batch_tokens) break;
        if (batch.tokens > 0 && next.adapters != batch.passages.front()->adapters) break;
        batch.passages.push_back(&next);
        batch.owners.push_back(&request);
        batch.tokens += next.tokens.size();
        stats_.longest_sequence = std::max(stats_.longest_sequence, next.tokens.size());
        if (request.running++ == 0) ++stats_.active;
        waiting_.pop_front();
        if (++request.taken < request.passages.size()) waiting_.push_back(&request);
        std::ranges::stable_partition(waiting_,
                                      [&](const Request* other) { return other->tenant != request.tenant; });
    }
    return batch;
}

void EmbeddingQueue::work() {
    std::unique_lock lock(mutex_);
    while (true) {
        has_work_.wait(lock, [&] { return is_stopped_ || !waiting_.empty(); });
        if (is_stopped_) return;
        const Batch batch = take_batch();

        lock.unlock();
        const auto start = std::chrono::steady_clock::now();
        std::vector<engine::Embedding> embeddings;
        std::exception_ptr failure;
        try {
            embeddings = embedder_->embed(batch.passages, [&] {
                const std::scoped_lock held(mutex_);
                const auto is_awaited = [](const Request* owner) { return !owner->failure; };
                return !is_stopped_ && std::ranges::any_of(batch.owners, is_awaited);
            });
        } catch (...) {
            failure = std::current_exception();
        }
        lock.lock();

        stats_.prompt_seconds +=
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        stats_.computed_tokens += embeddings.empty() ? 0 : batch.tokens;
        stats_.batch_requests += std::exchange(stats_.active, 0);
        ++stats_.batches;
        for (size_t i = 0; i < batch.owners.size(); ++i) {
            Request& request = *batch.owners[i];
            if (embeddings.empty()) {
                fail(request, failure ? failure : stopping());
            } else if (!is_finite(embeddings[i])) {
                fail(request, std::make_exception_ptr(Error(ErrorKind::internal, engine::kNotFinite)));
            } else {
                request.embeddings[static_cast<size_t>(batch.passages[i] - request.passages.data())] =
                    std::move(embeddings[i]);
            }
            --request.running;
            if (request.has_ended()) request.ended.notify_one();
        }
    }
}

}  // namespace reprise::scheduler
