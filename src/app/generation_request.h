#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "scheduler/request.h"

namespace reprise::app {

/// Everything that one client's request asks to have generated: several answers to each of several prompts.
/// The answers are numbered prompt by prompt.
struct GenerationRequest {
    std::vector<scheduler::Request> prompts;  ///< Not empty. They all have the same settings.
    size_t copies = 1;                        ///< The number of answers to each prompt.

    bool stream = false;
    bool streams_progress = false;
    bool streams_timings = false;

    [[nodiscard]] size_t size() const { return prompts.size() * copies; }
    [[nodiscard]] TokenSpan prompt(size_t index) const { return prompts[index / copies].prompt; }
    [[nodiscard]] bool wants_logprobs() const { return prompts.front().top_logprobs.has_value(); }

    [[nodiscard]] const std::vector<RelaxedKeyword>& relaxed() const {
        return prompts.front().sampling.grammar.relaxed;
    }

    /// Each copy gets the next seed, since with one seed all would be the same.
    [[nodiscard]] std::optional<uint32_t> seed(size_t index) const {
        const std::optional<uint32_t> first = prompts[index / copies].sampling.seed;
        return first ? std::optional(*first + static_cast<uint32_t>(index % copies)) : std::nullopt;
    }

    /// The request for an answer.
    [[nodiscard]] scheduler::Request request(size_t index) const {
        scheduler::Request made = prompts[index / copies];
        made.sampling.seed = seed(index);
        if (index > 0) made.slot.reset();  // On one slot they would run in turn.
        return made;
    }
};

}  // namespace reprise::app
