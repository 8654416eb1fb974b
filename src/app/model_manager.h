#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string_view>
#include <thread>

#include "app/background_prefill.h"
#include "app/loaded_model.h"
#include "app/managed_model.h"

namespace reprise::app {

/// Keeps a model loaded while any copy of it exists. It must not outlive its ModelManager.
using ModelLease = std::shared_ptr<const LoadedModel>;

struct ModelManagerOptions {
    std::optional<std::chrono::seconds> sleeps_after;  ///< The idle time before an unload. If absent, never.
    bool prefills_when_idle = true;                    ///< See BackgroundPrefill. It never wakes the model.
    /// If set, it is called before each load, and its result is destroyed when that load has ended.
    std::function<std::shared_ptr<void>()> guard_load;
};

/// Hands out leases on the model. It unloads the model after a time without requests, and loads it again for
/// the next lease. Any thread may call.
class ModelManager {
public:
    /// Loads the model, and throws Error if that fails. `documents` and `request_log` must outlive this.
    ModelManager(ModelOptions model, ModelManagerOptions options, documents::DocumentStore& documents,
                 RequestLog& request_log);

    enum class Purpose : uint8_t {
        work,
        monitoring,  ///< It wakes the model, but does not restart the idle time.
    };

    /// Leases the model that a request names, loading it if it sleeps. There is one model so far, and as in
    /// `llama-server` it answers to any name. Throws an `unavailable` Error if it cannot be loaded.
    ModelLease acquire(std::string_view name, Purpose purpose = Purpose::work);

    /// Neither wakes the model nor waits for it.
    [[nodiscard]] ModelStatus status() const;

    /// Ends the running requests with an error, writes their state out, and refuses later ones. Then it waits
    /// up to half a second for the leases to be released.
    void stop();

private:
    using Clock = std::chrono::steady_clock;

    void wake();
    void release(Purpose purpose);
    void watch_idle_time(const std::stop_token& stop, std::chrono::seconds limit);
    void sleep_if_idle(std::chrono::seconds limit);

    ModelManagerOptions options_;
    documents::DocumentStore& documents_;

    std::mutex load_mutex_;  ///< Held during a load or an unload, and taken before `mutex_`.
    ManagedModel model_;
    std::optional<BackgroundPrefill> background_prefill_;
    bool is_stopped_ = false;

    mutable std::mutex mutex_;
    std::condition_variable_any released_;
    const LoadedModel* loaded_ = nullptr;  ///< Null during sleep. It changes only under both mutexes.
    size_t leases_ = 0;
    Clock::time_point last_use_;
    ModelStatus sleeping_status_;

    std::jthread idle_watcher_;
};

}  // namespace reprise::app
