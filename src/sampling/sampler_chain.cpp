#include "sampling/sampler_chain.h"

#include <fmt/format.h>
#include <llama-cpp.h>

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "model/llama/api_changes.h"
#include "model/vision/image.h"
#include "sampling/grammar_sampler.h"
#include "sampling/reasoning_budget.h"
#include "sampling/stages.h"

namespace reprise::sampling {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();
constexpr float kMaxBias = 1e9F;  // Outweighs any logit, yet is safe to divide by a temperature.

/// Removes banned tokens, which several of llama.cpp's samplers would turn into NaNs. Keeps the order.
void drop_banned(llama_token_data_array& array) {
    const std::span all(array.data, array.size);
    array.size -= std::ranges::remove(all, kBanned, &llama_token_data::logit).size();
}

class SamplerChain final : public Sampler {
public:
    SamplerChain(const SamplingParams& sampling, const model::Vocabulary& vocabulary, size_t context)
        : stages_(make_stages(sampling, vocabulary, context)),
          draw_(make_draw(sampling, vocabulary)),
          biases_(sampling.biases),
          end_tokens_(vocabulary.end_tokens()),
          ignores_end_(sampling.ignore_eos) {
        for (LogitBias& bias : biases_) {
            if (bias.token < 0 || std::cmp_greater_equal(bias.token, vocabulary.size())) {
                throw Error(ErrorKind::invalid,
                            fmt::format("`logit_bias` names token {}, but the model's are 0 to {}",
                                        bias.token, vocabulary.size() - 1));
            }
            if (bias.amount != kBanned) bias.amount = std::clamp(bias.amount, -kMaxBias, kMaxBias);
        }
        for (const Token token : model::suppressed_tokens(vocabulary.handle()))
            biases_.push_back({.token = token, .amount = kBanned});
        if (!sampling.grammar.text.empty())
            grammar_.emplace(sampling.grammar, sampling.reasoning, vocabulary);
        if (sampling.reasoning.tokens && !sampling.reasoning.close.empty())
            reasoning_.emplace(sampling.reasoning, vocabulary);
    }

    void accept_prompt(TokenSpan prompt) override {
        for (const Token token : prompt) {
            if (!model::is_image_row(token)) accept_in_stages(token);
        }
    }

    Token sample(std::span<const float> logits) override {
        std::optional<Token> token = force_token();
        if (!token) token = choose(logits);
        is_stuck_ = !token || (grammar_ && !grammar_->accept(*token));
        if (!token) return end_tokens_.empty() ? 0 : end_tokens_.front();
        if (reasoning_) reasoning_->accept(*token);
        accept_in_stages(*token);
        return *token;
    }

    [[nodiscard]] std::vector<TokenProb> token_probs() const override {
        std::vector<TokenProb> token_probs;
        for (const llama_token_data& candidate : std::span(remaining_.data, remaining_.size)) {
            if (candidate.p > 0) token_probs.push_back({.token = candidate.id, .probability = candidate.p});
        }
        return token_probs;
    }

    [[nodiscard]] bool is_stuck() const override { return is_stuck_; }

private:
    /// The token that the reasoning budget forces, if there is one and the grammar allows it.
    std::optional<Token> force_token() {
        const std::optional<Token> token = reasoning_ ? reasoning_->forced_token() : std::nullopt;
        if (!token || (grammar_ && !grammar_->allows(*token))) return std::nullopt;
        candidates_ = {{.id = *token, .logit = 0, .p = 1}};
        remaining_ = {.data = candidates_.data(), .size = 1, .selected = 0, .sorted = true};
        return token;
    }

    std::optional<Token> choose(std::span<const float> logits) {
        // Sample first and check the grammar afterwards: masking the whole vocabulary costs as much as a
        // small model's decode step, and most samples are allowed anyway.
        reset_candidates(logits, ignores_end_);
        std::optional<Token> token = draw();
        if (grammar_ && token && !grammar_->allows(*token)) token = draw_masked(logits, ignores_end_);
        if (ignores_end_ && !token) token = draw_masked(logits, /*bans_end=*/false);
        return token;
    }

    void reset_candidates(std::span<const float> logits, bool bans_end) {
        candidates_.resize(logits.size());
        for (size_t id = 0; id < logits.size(); ++id)
            candidates_[id] = {.id = static_cast<Token>(id), .logit = logits[id], .p = 0};
        for (const auto [token, amount] : biases_) candidates_[token].logit += amount;
        if (bans_end) {
            for (const Token token : end_tokens_) candidates_[token].logit = kBanned;
        }
        remaining_ = {
            .data = candidates_.data(), .size = candidates_.size(), .selected = -1, .sorted = false};
    }

    std::optional<Token> draw_masked(std::span<const float> logits, bool bans_end) {
        reset_candidates(logits, bans_end);
        if (grammar_) grammar_->mask(remaining_);
        return draw();
    }

    std::optional<Token> draw() {
        drop_banned(remaining_);
        if (remaining_.size == 0) return std::nullopt;
        for (const llama_sampler_ptr& stage : stages_) {
            llama_sampler_apply(stage.get(), &remaining_);
            drop_banned(remaining_);
            if (remaining_.size == 0) {  // A penalty overflowed for every token. That is no ban, so keep one.
                remaining_.size = 1;
                remaining_.data->logit = 0;
            }
        }
        llama_sampler_apply(draw_.get(), &remaining_);
        return remaining_.data[remaining_.selected].id;
    }

    void accept_in_stages(Token token) {
        for (const llama_sampler_ptr& stage : stages_) llama_sampler_accept(stage.get(), token);
    }

    std::vector<llama_sampler_ptr> stages_;
    llama_sampler_ptr draw_;
    std::vector<LogitBias> biases_;
    TokenSpan end_tokens_;
    bool ignores_end_;
    std::optional<GrammarSampler> grammar_;
    std::optional<ReasoningBudgetTracker> reasoning_;

    std::vector<llama_token_data> candidates_;
    llama_token_data_array remaining_{};  ///< The candidates that the samplers have kept.
    bool is_stuck_ = false;
};

}  // namespace

std::unique_ptr<Sampler> make_sampler_chain(const SamplingParams& sampling,
                                            const model::Vocabulary& vocabulary, size_t context) {
    return std::make_unique<SamplerChain>(sampling, vocabulary, context);
}

}  // namespace reprise::sampling
