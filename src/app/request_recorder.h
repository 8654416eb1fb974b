#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "app/generation.h"
#include "app/generation_request.h"
#include "server/request_context.h"

namespace reprise::server {

/// Waits for the answers to one client's request, and notes in the history what the cache did for each.
class RequestRecorder {
public:
    /// Make it as the request arrives. `backend` must outlive it.
    RequestRecorder(const Backend& backend, std::string tenant, std::string route);

    /// As await_results(), for the jobs of `order`. One that starts and does not end is noted too.
    [[nodiscard]] std::vector<app::GenerationResult> await(const app::GenerationRequest& order,
                                                           std::vector<scheduler::RequestHandle> jobs,
                                                           const app::GenerationObserver& observer) const;

    /// Submits one request, and waits for it likewise.
    [[nodiscard]] app::GenerationResult run(const scheduler::Request& request,
                                            const app::GenerationObserver& observer) const;

private:
    void note(const scheduler::Request& request, const scheduler::RequestSummary& summary,
              bool is_finished) const;

    const Backend& backend_;
    std::string tenant_;
    std::string route_;
    std::chrono::system_clock::time_point arrival_ = std::chrono::system_clock::now();
};

}  // namespace reprise::server
