#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "scheduler/job.h"
#include "scheduler/request.h"

namespace reprise::api {

/// All that a finished job sent.
struct Answer {
    std::vector<scheduler::Piece> pieces;
    std::string text;
    scheduler::Summary summary;

    [[nodiscard]] size_t prompt_tokens() const { return summary.cached_tokens + summary.computed_tokens; }
};

struct Observer {
    /// Asked before each event, and many times a second between them. Required.
    std::function<bool()> still_wanted;

    std::function<void(const scheduler::Progress&)> on_progress;
    std::function<void(const scheduler::Piece&)> on_piece;
};

/// Waits for a job to end, and throws its Error if it fails. One that is no longer wanted is cancelled, and
/// that too is an Error.
Answer await_answer(scheduler::Job job, const Observer& observer);

}  // namespace reprise::api
