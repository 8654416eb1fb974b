#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "app/generation.h"
#include "app/generation_request.h"
#include "app/loaded_model.h"
#include "app/request_log.h"

namespace reprise::app {

/// Waits for the results of one client's request, and records in the request log what the cache did for each.
class RequestRecorder {
public:
    /// Construct it when the request arrives, which is the time that it records. `model` and `request_log`
    /// must outlive it.
    RequestRecorder(const LoadedModel& model, RequestLog& request_log, std::string tenant, std::string route);

    /// Like await_results(), for the handles of `generation`. A request that starts and then fails or is
    /// cancelled is recorded too.
    [[nodiscard]] std::vector<GenerationResult> await(const GenerationRequest& generation,
                                                      std::vector<scheduler::RequestHandle> handles,
                                                      const GenerationObserver& observer) const;

    /// Submits one request, and waits for it in the same way.
    [[nodiscard]] GenerationResult run(const scheduler::Request& request,
                                       const GenerationObserver& observer) const;

private:
    void record(const scheduler::Request& request, const scheduler::RequestSummary& summary,
                bool is_finished) const;

    const LoadedModel& model_;
    RequestLog& request_log_;
    std::string tenant_;
    std::string route_;
    std::chrono::system_clock::time_point arrival_ = std::chrono::system_clock::now();
};

}  // namespace reprise::app
