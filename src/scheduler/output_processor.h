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

/// Turns one request's logits into pieces of its answer, and decides when that ends.
class OutputProcessor {
public:
    /// Any thread may construct one. Throws an Error for a bad grammar or bias.
    OutputProcessor(const Request& request, const engine::Engine& engine);

    /// The most tokens that it will generate, if the context has room for them.
    [[nodiscard]] size_t limit() const { return limit_; }

    /// Chooses the next token, which is the last if it `fills_context`. Only while stop() is empty.
    OutputToken next(std::span<const float> logits, bool fills_context);

    [[nodiscard]] size_t count() const { return count_; }
    [[nodiscard]] std::optional<FinishReason> stop() const { return stop_; }
    [[nodiscard]] std::string stop_string() const { return text_.stop().value_or(""); }

private:
    using Clock = std::chrono::steady_clock;

    /// Returns the text that becomes certain with `token`, and stops if the text calls for it.
    std::string add_text(Token token);

    const engine::Engine& engine_;
    std::unique_ptr<sampling::Sampler> sampler_;
    sampling::StopStringFilter text_;
    sampling::IndentationStop indentation_;
    std::map<Token, std::string> preserved_tokens_;
    std::optional<size_t> top_logprobs_;
    bool post_sampling_probs_;
    std::optional<std::chrono::milliseconds> time_limit_;
    size_t limit_;

    Clock::time_point start_;
    size_t count_ = 0;
    std::optional<FinishReason> stop_;
};

}  // namespace reprise::scheduler
