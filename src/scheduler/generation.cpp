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
    piece.top.reserve(likeliest.size());
    for (const Token token : likeliest) piece.top.push_back(candidate(token));
}

void add_chances(std::vector<engine::Chance> chances, size_t top_count, Piece& piece) {
    const std::span top = std::span(chances).first(std::min(top_count, chances.size()));
    std::ranges::partial_sort(chances, chances.begin() + std::ssize(top), std::greater(),
                              &engine::Chance::probability);
    piece.top.reserve(top.size());
    for (const auto [token, probability] : top) piece.top.push_back({.token = token, .chance = probability});
    const auto chosen = std::ranges::find(chances, piece.chosen.token, &engine::Chance::token);
    piece.chosen.chance = chosen == chances.end() ? 0 : chosen->probability;
}

}  // namespace

Generation::Generation(const Request& request, const engine::Engine& engine)
    : engine_(engine),
      sampler_(engine.make_sampler(request.sampling)),
      text_(request.stop),
      indentation_(request.min_indent),
      preserved_tokens_(request.preserved_tokens),
      top_logprobs_(request.top_logprobs),
      reports_chances_(request.reports_chances),
      time_limit_(request.time_limit),
      limit_(request.max_tokens.value_or(SIZE_MAX)) {
    sampler_->read_prompt(request.prompt);
    if (limit_ == 0) stop_ = Stop::token_limit;
}

Piece Generation::next(std::span<const float> logits, bool fills_context) {
    if (count_ == 0) start_ = Clock::now();
    const Token token = sampler_->sample(logits);
    Piece piece{.chosen = {.token = token}};
    if (top_logprobs_ && reports_chances_) add_chances(sampler_->chances(), *top_logprobs_, piece);
    if (top_logprobs_ && !reports_chances_) add_logprobs(logits, *top_logprobs_, piece);

    if (fills_context) stop_ = Stop::context_full;
    if (++count_ == limit_) stop_ = Stop::token_limit;
    if (sampler_->is_stuck()) {
        stop_ = Stop::dead_end;
    } else if (engine_.ends_generation(token)) {
        stop_ = Stop::end_token;
    } else {
        piece.text = add_text(token);
    }
    if (stop_) piece.text += text_.finish();
    return piece;
}

std::string Generation::add_text(Token token) {
    const auto preserved = preserved_tokens_.find(token);
    std::string bytes = preserved == preserved_tokens_.end() ? engine_.piece(token) : preserved->second;
    if (time_limit_ && bytes.contains('\n') && Clock::now() - start_ > *time_limit_) stop_ = Stop::time_limit;
    if (const std::optional<size_t> end = indentation_.find_end(bytes)) {
        bytes.resize(*end);
        stop_ = Stop::indentation;
    }
    std::string text = text_.add(bytes);
    if (text_.stop()) stop_ = Stop::stop_string;
    return text;
}

}  // namespace reprise::scheduler
