#include "app/model_manager.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "scheduler/embedding_queue.h"
#include "server/http/errors.h"

namespace reprise::server {
namespace {

bool needs_model(const Route& route) {
    return route.kind == Route::Kind::work || route.kind == Route::Kind::glance;
}

/// Those who find an overflow know the context, but not whether the model could use a larger one.
HttpResponse handle_with_advice(const Route& route, const Backend& backend, const HttpRequest& request) try {
    return route.handler(backend, request);
} catch (const ContextOverflow& overflow) {
    throw ContextOverflow(overflow.prompt_tokens(), overflow.context_tokens(),
                          /*context_can_grow=*/overflow.context_tokens() < backend.model.trained_context());
}

std::map<const Route*, HttpResponse> last_words_of(Backend backend) {
    backend.is_sleeping = true;
    std::map<const Route*, HttpResponse> replies;
    for (const Route& route : routes()) {
        if (needs_model(route)) continue;
        try {
            replies[&route] = route.handler(backend, {});
        } catch (const std::exception& failure) {
            replies[&route] = error_response(failure);
        }
    }
    return replies;
}

}  // namespace

/// The model does not go to sleep while there is one.
class ModelManager::Visit {
public:
    /// Only a visit that `is_use` puts the next sleep off.
    Visit(ModelManager& residence, bool is_use) : residence_(residence), is_use_(is_use) {
        const std::scoped_lock lock(residence_.mutex_);
        ++residence_.visits_;
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() {
        const std::scoped_lock lock(residence_.mutex_);
        --residence_.visits_;
        if (is_use_) residence_.last_use_ = Clock::now();
        residence_.visit_ended_.notify_all();
    }

private:
    ModelManager& residence_;
    bool is_use_;
};

ModelManager::ModelManager(Loader& loader, const Options& options) : loader_(loader), options_(options) {
    wake();
    if (options.sleeps_after) {
        watcher_ = std::jthread(
            [this, limit = *options.sleeps_after](const std::stop_token& stop) { watch(stop, limit); });
    }
}

HttpResponse ModelManager::answer(const Route& route, const HttpRequest& request) {
    auto visit = std::make_shared<Visit>(*this, route.kind == Route::Kind::work);
    std::unique_lock lock(mutex_);
    if (backend_ == nullptr && !needs_model(route)) {
        const HttpResponse& last = last_words_.at(&route);
        return {.status = last.status,
                .json = last.json,
                .content_type = last.content_type,
                .headers = last.headers};
    }
    if (backend_ == nullptr) {
        lock.unlock();
        try {
            wake();
        } catch (const std::exception& failure) {
            log::warning("the model cannot wake: {}", failure.what());
            throw Error(ErrorKind::unavailable, fmt::format("the model cannot wake: {}", failure.what()));
        }
        lock.lock();
    }
    const Backend& backend = *backend_;
    lock.unlock();
    HttpResponse response = handle_with_advice(route, backend, request);
    response.kept = std::move(visit);
    return response;
}

void ModelManager::stop() {
    {
        const std::scoped_lock changing(change_mutex_);
        is_stopped_ = true;
        watcher_.request_stop();
        if (backend_ == nullptr) return;
        if (backend_->embeddings != nullptr) backend_->embeddings->stop();
        backend_->scheduler.stop();
    }
    // A stream whose body has not begun when the HTTP server stops would be cut off without its error.
    std::unique_lock lock(mutex_);
    visit_ended_.wait_for(lock, std::chrono::milliseconds(500), [&] { return visits_ == 0; });
}

void ModelManager::wake() {
    const std::scoped_lock changing(change_mutex_);
    if (backend_ != nullptr) return;
    if (is_stopped_) throw Error(ErrorKind::unavailable, "the server is shutting down");
    const Backend& backend = loader_.load();
    if (options_.reads_when_idle) idle_reader_.emplace(backend);
    const std::scoped_lock lock(mutex_);
    backend_ = &backend;
    last_use_ = Clock::now();
}

void ModelManager::watch(const std::stop_token& stop, std::chrono::seconds limit) {
    std::unique_lock lock(mutex_);
    const auto is_alone = [&] { return backend_ != nullptr && visits_ == 0; };
    while (visit_ended_.wait(lock, stop, is_alone) && !stop.stop_requested()) {
        const Clock::time_point due = last_use_ + limit;
        visit_ended_.wait_until(lock, stop, due, [] { return false; });
        lock.unlock();
        sleep_if_idle(limit);
        lock.lock();
    }
}

void ModelManager::sleep_if_idle(std::chrono::seconds limit) {
    const std::scoped_lock changing(change_mutex_);
    {
        const std::scoped_lock lock(mutex_);
        if (is_stopped_ || visits_ > 0 || Clock::now() < last_use_ + limit) return;
        last_words_ = last_words_of(*backend_);
        backend_ = nullptr;
    }
    idle_reader_.reset();
    loader_.unload();
    log::info("asleep after {} without a request; the next one wakes the model", limit);
}

}  // namespace reprise::server
