#include "sampling/sampler_chain.h"

#include <fmt/format.h>
#include <llama-cpp.h>

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "base/error.h"
#include "model/vision/image.h"
#include "sampling/grammar_sampler.h"
#include "sampling/reasoning_budget.h"
#include "sampling/stages.h"

namespace reprise::sampling {
namespace {

constexpr float kImpossible = -std::numeric_limits<float>::infinity();
constexpr float kMaxBias = 1e9F;  // Decides any choice, and leaves room to divide by a temperature.

/// Several of llama.cpp's samplers make NaNs of an impossible token. Keeps the order.
void drop_impossible(llama_token_data_array& array) {
    const std::span all(array.data, array.size);
    array.size -= std::ranges::remove(all, kImpossible, &llama_token_data::logit).size();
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
            if (bias.amount != kImpossible) bias.amount = std::clamp(bias.amount, -kMaxBias, kMaxBias);
        }
        if (!sampling.grammar.text.empty()) constraint_.emplace(sampling.grammar, vocabulary);
        if (sampling.reasoning.tokens && !sampling.reasoning.close.empty())
            meter_.emplace(sampling.reasoning, vocabulary);
    }

    void read_prompt(TokenSpan prompt) override {
        for (const Token token : prompt) {
            if (!model::is_image_row(token)) remember(token);
        }
    }

    Token sample(std::span<const float> logits) override {
        std::optional<Token> token = dictate();
        if (!token) token = choose(logits);
        is_stuck_ = !token || (constraint_ && !constraint_->accept(*token));
        if (!token) return end_tokens_.empty() ? 0 : end_tokens_.front();
        if (meter_) meter_->accept(*token);
        remember(*token);
        return *token;
    }

    [[nodiscard]] std::vector<TokenProb> token_probs() const override {
        std::vector<TokenProb> token_probs;
        for (const llama_token_data& candidate : std::span(left_.data, left_.size)) {
            if (candidate.p > 0) token_probs.push_back({.token = candidate.id, .probability = candidate.p});
        }
        return token_probs;
    }

    [[nodiscard]] bool is_stuck() const override { return is_stuck_; }

private:
    /// The next token that ends reasoning, if one is due and the grammar has room for it.
    std::optional<Token> dictate() {
        const std::optional<Token> token = meter_ ? meter_->due() : std::nullopt;
        if (!token || (constraint_ && !constraint_->allows(*token))) return std::nullopt;
        candidates_ = {{.id = *token, .logit = 0, .p = 1}};
        left_ = {.data = candidates_.data(), .size = 1, .selected = 0, .sorted = true};
        return token;
    }

    std::optional<Token> choose(std::span<const float> logits) {
        // Masking the whole vocabulary costs as much as a small model's decode, and most draws fit anyway.
        offer(logits, ignores_end_);
        std::optional<Token> token = draw();
        if (constraint_ && token && !constraint_->allows(*token)) token = draw_masked(logits, ignores_end_);
        if (ignores_end_ && !token) token = draw_masked(logits, /*bans_end=*/false);
        return token;
    }

    void offer(std::span<const float> logits, bool bans_end) {
        candidates_.resize(logits.size());
        for (size_t id = 0; id < logits.size(); ++id)
            candidates_[id] = {.id = static_cast<Token>(id), .logit = logits[id], .p = 0};
        for (const auto [token, amount] : biases_) candidates_[token].logit += amount;
        if (bans_end) {
            for (const Token token : end_tokens_) candidates_[token].logit = kImpossible;
        }
        left_ = {.data = candidates_.data(), .size = candidates_.size(), .selected = -1, .sorted = false};
    }

    std::optional<Token> draw_masked(std::span<const float> logits, bool bans_end) {
        offer(logits, bans_end);
        if (constraint_) constraint_->mask(left_);
        return draw();
    }

    std::optional<Token> draw() {
        drop_impossible(left_);
        if (left_.size == 0) return std::nullopt;
        for (const llama_sampler_ptr& stage : stages_) {
            llama_sampler_apply(stage.get(), &left_);
            drop_impossible(left_);
            if (left_.size == 0) {  // A penalty overflowed for all. That bans none of them.
                left_.size = 1;
                left_.data->logit = 0;
            }
        }
        llama_sampler_apply(draw_.get(), &left_);
        return left_.data[left_.selected].id;
    }

    void remember(Token token) {
        for (const llama_sampler_ptr& stage : stages_) llama_sampler_accept(stage.get(), token);
    }

    std::vector<llama_sampler_ptr> stages_;
    llama_sampler_ptr draw_;
    std::vector<LogitBias> biases_;
    TokenSpan end_tokens_;
    bool ignores_end_;
    std::optional<GrammarSampler> constraint_;
    std::optional<ReasoningBudgetTracker> meter_;

    std::vector<llama_token_data> candidates_;
    llama_token_data_array left_{};  ///< Those of the candidates that are still in the running.
    bool is_stuck_ = false;
};

}  // namespace

std::unique_ptr<Sampler> make_sampler_chain(const SamplingParams& sampling,
                                            const model::Vocabulary& vocabulary, size_t context) {
    return std::make_unique<SamplerChain>(sampling, vocabulary, context);
}

}  // namespace reprise::sampling
