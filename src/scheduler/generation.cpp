#include "scheduler/generation.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace reprise::scheduler {
namespace {

void add_logprobs(std::span<const float> logits, size_t top_count, Piece& piece) {
    const double top = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - top);
    const auto candidate = [&, shift = top + std::log(total)](Token token) {
        // JSON has no infinity.
        return Candidate{.token = token,
                         .logprob = static_cast<float>(
                             std::max<double>(logits[token] - shift, std::numeric_limits<float>::lowest()))};
    };
    piece.chosen = candidate(piece.chosen.token);
    Tokens likeliest(std::min(top_count, logits.size()));
    std::ranges::partial_sort_copy(
        std::views::iota(Token{0}, static_cast<Token>(logits.size())), likeliest,
        [&](Token a, Token b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
    for (const Token token : likeliest) piece.top.push_back(candidate(token));
}

}  // namespace

Generation::Generation(const Request& request, const engine::Engine& engine)
    : engine_(engine),
      sampler_(engine.make_sampler(request.sampling)),
      text_(request.stop),
      top_logprobs_(request.top_logprobs),
      limit_(request.max_tokens.value_or(SIZE_MAX)) {
    if (limit_ == 0) stop_ = Stop::token_limit;
}

Piece Generation::next(std::span<const float> logits, bool fills_context) {
    const Token token = sampler_->sample(logits);
    Piece piece{.chosen = {.token = token}};
    if (top_logprobs_) add_logprobs(logits, *top_logprobs_, piece);
    if (fills_context) stop_ = Stop::context_full;
    if (++count_ == limit_) stop_ = Stop::token_limit;
    if (engine_.ends_generation(token)) {
        stop_ = Stop::end_token;
    } else {
        piece.text = text_.add(engine_.piece(token));
        if (text_.stop()) stop_ = Stop::stop_string;
    }
    if (stop_) piece.text += text_.finish();
    return piece;
}

}  // namespace reprise::scheduler
