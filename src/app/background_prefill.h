#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>

#include "server/request_context.h"

namespace reprise::server {

/// Reads stored documents whose state is missing while no client is being served: after the start, and again
/// whenever their prefixes change, the disk loses state, or another process changes the documents. It gives
/// way to any request, and goes on from there later.
class BackgroundPrefill {
public:
    /// `backend` must outlive this.
    explicit BackgroundPrefill(const Backend& backend);

private:
    void loop(const std::stop_token& stop);
    void read_missing(const std::stop_token& stop, const std::string& tenant);
    void read(const std::stop_token& stop, const std::string& tenant, const std::string& id);

    /// False if it was stopped first.
    bool wait_until_idle(const std::stop_token& stop);

    const Backend& backend_;
    std::mutex mutex_;
    std::condition_variable_any never_;  ///< Only to sleep on until a stop.
    std::jthread thread_;
};

}  // namespace reprise::server
