#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "engine/engine.h"
#include "sampling/stop_strings.h"
#include "scheduler/request.h"

namespace reprise::scheduler {

/// Samples one request's tokens from logits, detokenizes them, and checks the stop conditions.
class OutputProcessor {
public:
    /// Any thread may construct one. Throws an Error for a bad grammar or bias.
    OutputProcessor(const Request& request, const engine::Engine& engine);

    /// The most tokens that it will generate, if the context has room for them.
    [[nodiscard]] size_t limit() const { return limit_; }

    /// Samples the next token, which is the last if it `fills_context`. Only while stop() is empty.
    OutputToken next(std::span<const float> logits, bool fills_context);

    [[nodiscard]] size_t count() const { return count_; }
    [[nodiscard]] std::optional<FinishReason> stop() const { return stop_; }
    [[nodiscard]] std::string stop_string() const { return stop_string_.value_or(""); }

private:
    using Clock = std::chrono::steady_clock;

    /// Returns the text that can be streamed after `token`, and checks the stop conditions on text.
    std::string add_text(Token token);

    const engine::Engine& engine_;
    std::unique_ptr<sampling::Sampler> sampler_;
    sampling::StopStringFilter text_;
    StopFinder find_stop_;  ///< May be empty.
    sampling::IndentationStop indentation_;
    std::map<Token, std::string> preserved_tokens_;
    std::optional<size_t> top_logprobs_;
    bool post_sampling_probs_;
    std::optional<std::chrono::milliseconds> time_limit_;
    size_t limit_;

    Clock::time_point start_;
    size_t count_ = 0;
    std::optional<FinishReason> stop_;
    std::optional<std::string> stop_string_;
};

}  // namespace reprise::scheduler
