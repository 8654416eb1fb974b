#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/request.h"
#include "scheduler/request_handle.h"

namespace reprise::app {

/// All that a job has sent.
struct GenerationResult {
    std::vector<scheduler::OutputToken> pieces;
    std::string text;

    /// Until the job ends, this has only counts and times, as they looked from the receiving end.
    scheduler::RequestSummary summary;

    [[nodiscard]] size_t prompt_tokens() const { return summary.cached_tokens + summary.computed_tokens; }

    /// The last piece, if there is one.
    [[nodiscard]] std::span<const scheduler::OutputToken> newest() const {
        return std::span(pieces).last(pieces.empty() ? 0 : 1);
    }
    [[nodiscard]] std::string_view newest_text() const {
        return pieces.empty() ? std::string_view() : pieces.back().text;
    }

    /// Whether a limit ended it, and not the model or a stop string.
    [[nodiscard]] bool is_cut_short() const {
        return summary.stop != scheduler::FinishReason::end_token &&
               summary.stop != scheduler::FinishReason::stop_string;
    }
};

struct GenerationObserver {
    /// Asked before each event, and many times a second between them. Required.
    std::function<bool()> still_wanted;

    std::function<void(const scheduler::PrefillProgress&)> on_progress;
    std::function<void(const scheduler::OutputToken&)> on_piece;

    /// Called with a job's index and its answer so far: after progress or a piece, and when it is whole.
    std::function<void(size_t, const GenerationResult&)> on_update;
    std::function<void(size_t, const GenerationResult&)> on_end;
};

/// Waits for all jobs to end. If one fails, this throws its Error and the others are cancelled. So are jobs
/// that are no longer wanted, and that too is an Error.
std::vector<GenerationResult> await_results(std::vector<scheduler::RequestHandle> jobs,
                                            const GenerationObserver& observer);

GenerationResult await_result(scheduler::RequestHandle job, const GenerationObserver& observer);

}  // namespace reprise::app
