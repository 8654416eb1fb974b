#include "app/model_manager.h"

#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace reprise::app {

ModelManager::ModelManager(ModelOptions model, ModelManagerOptions options,
                           documents::DocumentStore& documents, RequestLog& request_log)
    : options_(std::move(options)), documents_(documents), model_(std::move(model), documents, request_log) {
    wake();
    if (!options_.sleeps_after) return;
    if (model_.unloading_loses_cache())
        log::warning("the llama.cpp engine's cache will be lost in each sleep, as --cache-disk is 0");
    idle_watcher_ = std::jthread([this, limit = *options_.sleeps_after](const std::stop_token& stop) {
        watch_idle_time(stop, limit);
    });
}

ModelLease ModelManager::acquire(std::string_view /*name*/, Purpose purpose) {
    // The lease is counted first, so that the model cannot fall asleep again between wake() and the return.
    std::unique_lock lock(mutex_);
    ++leases_;
    const LoadedModel* loaded = loaded_;
    lock.unlock();
    const std::shared_ptr<void> counted(nullptr, [this, purpose](void*) { release(purpose); });
    if (loaded != nullptr) return {counted, loaded};
    try {
        wake();
    } catch (const std::exception& failure) {
        log::warning("the model cannot wake: {}", failure.what());
        throw Error(ErrorKind::unavailable, fmt::format("the model cannot wake: {}", failure.what()));
    }
    const std::scoped_lock awake(mutex_);
    return {counted, loaded_};
}

ModelStatus ModelManager::status() const {
    const std::scoped_lock lock(mutex_);
    return loaded_ == nullptr ? sleeping_status_ : model_.status_of(*loaded_);
}

void ModelManager::stop() {
    {
        const std::scoped_lock loading(load_mutex_);
        is_stopped_ = true;
        idle_watcher_.request_stop();
        model_.stop();
    }
    // This gives the holders time to pass the error on to their clients.
    std::unique_lock lock(mutex_);
    released_.wait_for(lock, std::chrono::milliseconds(500), [&] { return leases_ == 0; });
}

void ModelManager::wake() {
    const std::scoped_lock loading(load_mutex_);
    if (loaded_ != nullptr) return;
    if (is_stopped_) throw Error(ErrorKind::unavailable, "the server is shutting down");
    const std::shared_ptr<void> guard = options_.guard_load ? options_.guard_load() : nullptr;
    const LoadedModel& loaded = model_.load();
    if (options_.prefills_when_idle) background_prefill_.emplace(loaded, documents_);
    const std::scoped_lock lock(mutex_);
    loaded_ = &loaded;
    last_use_ = Clock::now();
}

void ModelManager::release(Purpose purpose) {
    const std::scoped_lock lock(mutex_);
    --leases_;
    if (purpose == Purpose::work) last_use_ = Clock::now();
    released_.notify_all();
}

void ModelManager::watch_idle_time(const std::stop_token& stop, std::chrono::seconds limit) {
    std::unique_lock lock(mutex_);
    const auto is_unused = [&] { return loaded_ != nullptr && leases_ == 0; };
    while (released_.wait(lock, stop, is_unused) && !stop.stop_requested()) {
        const Clock::time_point due = last_use_ + limit;
        released_.wait_until(lock, stop, due, [] { return false; });
        lock.unlock();
        sleep_if_idle(limit);
        lock.lock();
    }
}

void ModelManager::sleep_if_idle(std::chrono::seconds limit) {
    const std::scoped_lock loading(load_mutex_);
    {
        const std::scoped_lock lock(mutex_);
        if (is_stopped_ || leases_ > 0 || Clock::now() < last_use_ + limit) return;
        sleeping_status_ = model_.status_of(*loaded_);
        sleeping_status_.is_sleeping = true;
        loaded_ = nullptr;
    }
    background_prefill_.reset();
    model_.unload();
    if (!model_.has_engine()) {
        const std::scoped_lock lock(mutex_);
        sleeping_status_.stats.ram_bytes = 0;
        sleeping_status_.stats.page_bytes = 0;
    }
    log::info("asleep after {}s without a request; the next one wakes the model", limit.count());
}

}  // namespace reprise::app
