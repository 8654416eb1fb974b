#include "engine/sampler_chain.h"

#include <llama-cpp.h>

#include <algorithm>
#include <limits>
#include <vector>

namespace reprise::engine {
namespace {

class SamplerChain final : public Sampler {
public:
    SamplerChain(const Sampling& sampling, std::span<const Token> end_tokens)
        : chain_(llama_sampler_chain_init({.no_perf = true})) {
        if (sampling.ignore_eos) banned_.assign_range(end_tokens);
        if (sampling.temperature <= 0) {
            add(llama_sampler_init_greedy());
            return;
        }
        add(llama_sampler_init_top_k(sampling.top_k));
        add(llama_sampler_init_top_p(sampling.top_p, 1));
        add(llama_sampler_init_min_p(sampling.min_p, 1));
        // Dividing by less would overflow, and this already leaves only the likeliest token.
        add(llama_sampler_init_temp(std::max(sampling.temperature, 1e-20F)));
        add(llama_sampler_init_dist(sampling.seed.value_or(LLAMA_DEFAULT_SEED)));
    }

    Token sample(std::span<const float> logits) override {
        candidates_.resize(logits.size());
        for (size_t id = 0; id < logits.size(); ++id)
            candidates_[id] = {.id = static_cast<Token>(id), .logit = logits[id], .p = 0};
        for (const Token token : banned_) candidates_[token].logit = -std::numeric_limits<float>::infinity();
        llama_token_data_array array{
            .data = candidates_.data(), .size = candidates_.size(), .selected = -1, .sorted = false};
        llama_sampler_apply(chain_.get(), &array);
        const Token chosen = array.data[array.selected].id;
        llama_sampler_accept(chain_.get(), chosen);
        return chosen;
    }

private:
    void add(llama_sampler* sampler) { llama_sampler_chain_add(chain_.get(), sampler); }

    llama_sampler_ptr chain_;
    Tokens banned_;
    std::vector<llama_token_data> candidates_;
};

}  // namespace

std::unique_ptr<Sampler> make_sampler_chain(const Sampling& sampling, std::span<const Token> end_tokens) {
    return std::make_unique<SamplerChain>(sampling, end_tokens);
}

}  // namespace reprise::engine
