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

/// Everything that the scheduler has sent for one request.
struct GenerationResult {
    std::vector<scheduler::OutputToken> tokens;
    std::string text;

    /// Until the request ends, this has only the counts and times that the receiver has observed.
    scheduler::RequestSummary summary;

    [[nodiscard]] size_t prompt_tokens() const { return summary.cached_tokens + summary.computed_tokens; }

    /// The last token, if there is one.
    [[nodiscard]] std::span<const scheduler::OutputToken> newest() const {
        return std::span(tokens).last(tokens.empty() ? 0 : 1);
    }
    [[nodiscard]] std::string_view newest_text() const {
        return tokens.empty() ? std::string_view() : tokens.back().text;
    }

    /// Whether a limit ended it, and not the model or a stop string.
    [[nodiscard]] bool is_cut_short() const {
        return summary.stop != scheduler::FinishReason::end_token &&
               summary.stop != scheduler::FinishReason::stop_string;
    }
};

struct GenerationObserver {
    /// Polled before each event, and many times a second between events. Returning false cancels. Required.
    std::function<bool()> still_wanted;

    std::function<void(const scheduler::PrefillProgress&)> on_progress;
    std::function<void(const scheduler::OutputToken&)> on_token;

    /// Called with a request's index and its result so far: after each progress report or token, and when it
    /// has ended.
    std::function<void(size_t, const GenerationResult&)> on_update;
    std::function<void(size_t, const GenerationResult&)> on_end;
};

/// Waits for all requests to end. If one fails, this throws its Error and cancels the others. It also throws
/// if the observer no longer wants them.
std::vector<GenerationResult> await_results(std::vector<scheduler::RequestHandle> handles,
                                            const GenerationObserver& observer);

GenerationResult await_result(scheduler::RequestHandle handle, const GenerationObserver& observer);

}  // namespace reprise::app
