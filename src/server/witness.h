#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "app/answer.h"
#include "server/backend.h"
#include "app/generation_request.h"

namespace reprise::api {

/// Waits for the answers to one client's request, and notes in the history what the cache did for each.
class Witness {
public:
    /// Make it as the request arrives. `backend` must outlive it.
    Witness(const Backend& backend, std::string tenant, std::string route);

    /// As await_answers(), for the jobs of `order`. One that starts and does not end is noted too.
    [[nodiscard]] std::vector<Answer> await(const Order& order, std::vector<scheduler::Job> jobs,
                                            const Observer& observer) const;

    /// Submits one request, and waits for it likewise.
    [[nodiscard]] Answer run(const scheduler::Request& request, const Observer& observer) const;

private:
    void note(const scheduler::Request& request, const scheduler::Summary& summary, bool is_finished) const;

    const Backend& backend_;
    std::string tenant_;
    std::string route_;
    std::chrono::system_clock::time_point arrival_ = std::chrono::system_clock::now();
};

}  // namespace reprise::api
