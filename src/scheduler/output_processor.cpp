#include "scheduler/output_processor.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace reprise::scheduler {
namespace {

void add_logprobs(std::span<const float> logits, size_t top_count, OutputToken& output) {
    const double top = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - top);
    const auto candidate = [&, shift = top + std::log(total)](Token token) {
        // JSON has no infinity.
        return TokenLogprob{.token = token,
                            .logprob = static_cast<float>(std::max<double>(
                                logits[token] - shift, std::numeric_limits<float>::lowest()))};
    };
    output.chosen = candidate(output.chosen.token);
    Tokens likeliest(std::min(top_count, logits.size()));
    std::ranges::partial_sort_copy(
        std::views::iota(Token{0}, static_cast<Token>(logits.size())), likeliest,
        [&](Token a, Token b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
    output.top.reserve(likeliest.size());
    for (const Token token : likeliest) output.top.push_back(candidate(token));
}

void add_sampling_probs(std::vector<sampling::TokenProb> token_probs, size_t top_count, OutputToken& output) {
    const std::span top = std::span(token_probs).first(std::min(top_count, token_probs.size()));
    std::ranges::partial_sort(token_probs, token_probs.begin() + std::ssize(top), std::greater(),
                              &sampling::TokenProb::probability);
    output.top.reserve(top.size());
    for (const auto [token, probability] : top)
        output.top.push_back({.token = token, .probability = probability});
    const auto chosen = std::ranges::find(token_probs, output.chosen.token, &sampling::TokenProb::token);
    output.chosen.probability = chosen == token_probs.end() ? 0 : chosen->probability;
}

}  // namespace

OutputProcessor::OutputProcessor(const Request& request, const engine::Engine& engine)
    : engine_(engine),
      sampler_(engine.make_sampler(request.sampling)),
      text_(request.make_stop_finder ? std::vector<std::string>() : request.stop),
      find_stop_(request.make_stop_finder ? request.make_stop_finder() : nullptr),
      indentation_(request.min_indent),
      preserved_tokens_(request.preserved_tokens),
      top_logprobs_(request.top_logprobs),
      post_sampling_probs_(request.post_sampling_probs),
      time_limit_(request.time_limit),
      limit_(request.max_tokens.value_or(SIZE_MAX)) {
    sampler_->accept_prompt(request.prompt);
    if (limit_ == 0) stop_ = FinishReason::token_limit;
}

OutputToken OutputProcessor::next(std::span<const float> logits, bool fills_context) {
    if (count_ == 0) start_ = Clock::now();
    const Token token = sampler_->sample(logits);
    OutputToken output{.chosen = {.token = token}};
    if (top_logprobs_ && post_sampling_probs_)
        add_sampling_probs(sampler_->token_probs(), *top_logprobs_, output);
    if (top_logprobs_ && !post_sampling_probs_) add_logprobs(logits, *top_logprobs_, output);

    if (fills_context) stop_ = FinishReason::context_full;
    if (++count_ == limit_) stop_ = FinishReason::token_limit;
    if (sampler_->is_stuck()) {
        stop_ = FinishReason::dead_end;
    } else if (engine_.ends_generation(token)) {
        stop_ = FinishReason::end_token;
    } else {
        output.text = add_text(token);
    }
    if (stop_) output.text += text_.finish();
    stop_string_ = find_stop_ ? find_stop_(output.text, stop_.has_value()) : text_.stop();
    if (stop_string_) stop_ = FinishReason::stop_string;
    return output;
}

std::string OutputProcessor::add_text(Token token) {
    const auto preserved = preserved_tokens_.find(token);
    std::string bytes = preserved == preserved_tokens_.end() ? engine_.piece(token) : preserved->second;
    if (time_limit_ && bytes.contains('\n') && Clock::now() - start_ > *time_limit_)
        stop_ = FinishReason::time_limit;
    if (const std::optional<size_t> end = indentation_.find_end(bytes)) {
        bytes.resize(*end);
        stop_ = FinishReason::indentation;
    }
    return text_.add(bytes);
}

}  // namespace reprise::scheduler
