#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/request_handle.h"
#include "scheduler/request.h"

namespace reprise::api {

/// All that a job has sent.
struct Answer {
    std::vector<scheduler::Piece> pieces;
    std::string text;

    /// Until the job ends, this has only counts and times, as they looked from the receiving end.
    scheduler::Summary summary;

    [[nodiscard]] size_t prompt_tokens() const { return summary.cached_tokens + summary.computed_tokens; }

    /// The last piece, if there is one.
    [[nodiscard]] std::span<const scheduler::Piece> newest() const {
        return std::span(pieces).last(pieces.empty() ? 0 : 1);
    }
    [[nodiscard]] std::string_view newest_text() const {
        return pieces.empty() ? std::string_view() : pieces.back().text;
    }

    /// Whether a limit ended it, and not the model or a stop string.
    [[nodiscard]] bool is_cut_short() const {
        return summary.stop != scheduler::Stop::end_token && summary.stop != scheduler::Stop::stop_string;
    }
};

struct Observer {
    /// Asked before each event, and many times a second between them. Required.
    std::function<bool()> still_wanted;

    std::function<void(const scheduler::Progress&)> on_progress;
    std::function<void(const scheduler::Piece&)> on_piece;

    /// Called with a job's index and its answer so far: after progress or a piece, and when it is whole.
    std::function<void(size_t, const Answer&)> on_update;
    std::function<void(size_t, const Answer&)> on_end;
};

/// Waits for all jobs to end. If one fails, this throws its Error and the others are cancelled. So are jobs
/// that are no longer wanted, and that too is an Error.
std::vector<Answer> await_answers(std::vector<scheduler::Job> jobs, const Observer& observer);

Answer await_answer(scheduler::Job job, const Observer& observer);

}  // namespace reprise::api
