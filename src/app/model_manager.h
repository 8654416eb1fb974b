#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "server/request_context.h"
#include "server/http/http.h"
#include "app/background_prefill.h"
#include "server/routes.h"

namespace reprise::server {

/// Owns a Backend, and what it refers to. One thread at a time calls it.
class Loader {
public:
    virtual ~Loader() = default;

    /// The result lasts until unload(). If this throws, it may be called again.
    virtual const Backend& load() = 0;

    /// Frees the model's memory, and keeps its cached state. No request is open.
    virtual void unload() = 0;
};

/// Keeps the model loaded while requests come, lets it sleep when they do not, and wakes it for the next.
class ModelManager {
public:
    struct Options {
        std::optional<std::chrono::seconds> sleeps_after;  ///< If absent, never.
        bool reads_when_idle = true;  ///< See BackgroundPrefill. That never wakes the model.
    };

    /// Loads the model, and throws what that throws. `loader` must outlive this.
    ModelManager(Loader& loader, const Options& options);

    /// Runs the route's handler, and throws what that throws. Any thread may call, and the response must
    /// not outlive this.
    HttpResponse answer(const Route& route, const HttpRequest& request);

    /// Ends the open requests with an error, gives them half a second to send it, and refuses later ones.
    void stop();

private:
    using Clock = std::chrono::steady_clock;
    class Visit;

    void wake();
    void watch(const std::stop_token& stop, std::chrono::seconds limit);
    void sleep_if_idle(std::chrono::seconds limit);

    Loader& loader_;
    Options options_;

    std::mutex change_mutex_;  ///< Held while the model is loaded or unloaded, and taken before `mutex_`.
    std::optional<BackgroundPrefill> idle_reader_;
    bool is_stopped_ = false;

    std::mutex mutex_;
    std::condition_variable_any visit_ended_;
    const Backend* backend_ = nullptr;  ///< Null during sleep. It changes only under both mutexes.
    size_t visits_ = 0;
    Clock::time_point last_use_;

    /// What the routes that need no model said as it went to sleep.
    std::map<const Route*, HttpResponse> last_words_;

    std::jthread watcher_;
};

}  // namespace reprise::server
