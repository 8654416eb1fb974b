#include "sampling/stages.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "model/llama/api_changes.h"
#include "model/llama/assumptions.h"

namespace reprise::sampling {
namespace {

// Logits are divided by these. Smaller values would overflow, and these already leave only the likeliest
// token.
constexpr float kMinTemperature = 1e-6F;
constexpr float kMinPenalty = 1e-3F;
constexpr float kMaxTemperature = 1e6F;

uint32_t seed_of(const SamplingParams& sampling) {
    return sampling.seed.value_or(LLAMA_DEFAULT_SEED);
}

/// llama.cpp allocates the whole window at once.
int32_t window(int32_t last_n, int32_t context) {
    return last_n < 0 ? context : std::min(last_n, context);
}

llama_sampler* make_temperature(float temperature, float range, float exponent) {
    if (temperature + std::max(range, 0.0F) <= 0) return llama_sampler_init_temp(0);
    if (range <= 0) return llama_sampler_init_temp(std::clamp(temperature, kMinTemperature, kMaxTemperature));
    const float high = std::clamp(temperature + range, kMinTemperature, kMaxTemperature);
    const float low = std::clamp(temperature - range, std::max(high * 1e-5F, kMinTemperature), high);
    return llama_sampler_init_temp_ext((low + high) / 2, (high - low) / 2, exponent);
}

llama_sampler* make_dry(const SamplingParams& sampling, const model::Vocabulary& vocabulary,
                        int32_t context) {
    std::vector<const char*> breakers;
    breakers.reserve(sampling.dry_sequence_breakers.size());
    for (const std::string& breaker : sampling.dry_sequence_breakers) breakers.push_back(breaker.c_str());
    return model::init_dry(vocabulary.handle(), sampling.dry_multiplier, sampling.dry_base,
                           sampling.dry_allowed_length, window(sampling.dry_penalty_last_n, context),
                           breakers);
}

/// llama.cpp's infill sampler is quadratic in the candidates and keeps only likely ones, so top-k runs first.
/// It also needs an EOS token.
llama_sampler* make_infill(const model::Vocabulary& vocabulary) {
    constexpr int32_t kMaxCandidates = 256;
    llama_sampler* chain = llama_sampler_chain_init({.no_perf = true});
    llama_sampler_chain_add(chain, llama_sampler_init_top_k(kMaxCandidates));
    if (vocabulary.eos()) llama_sampler_chain_add(chain, llama_sampler_init_infill(vocabulary.handle()));
    return chain;
}

llama_sampler* make_stage(SamplerType stage, const SamplingParams& sampling,
                          const model::Vocabulary& vocabulary, int32_t context) {
    const auto keep = static_cast<size_t>(sampling.min_keep);
    switch (stage) {
        case SamplerType::penalties:
            return model::init_penalties(vocabulary.handle(), window(sampling.repeat_last_n, context),
                                         std::max(sampling.repeat_penalty, kMinPenalty),
                                         sampling.frequency_penalty, sampling.presence_penalty);
        case SamplerType::dry:
            return make_dry(sampling, vocabulary, context);
        case SamplerType::top_n_sigma:
            return llama_sampler_init_top_n_sigma(sampling.top_n_sigma);
        case SamplerType::top_k:
            return llama_sampler_init_top_k(sampling.top_k);
        case SamplerType::typical:
            return llama_sampler_init_typical(sampling.typical_p, keep);
        case SamplerType::top_p:
            return llama_sampler_init_top_p(sampling.top_p, keep);
        case SamplerType::min_p:
            return llama_sampler_init_min_p(sampling.min_p, keep);
        case SamplerType::xtc:
            return llama_sampler_init_xtc(sampling.xtc_probability, sampling.xtc_threshold, keep,
                                          seed_of(sampling));
        case SamplerType::temperature:
            return make_temperature(sampling.temperature, sampling.dynatemp_range,
                                    sampling.dynatemp_exponent);
        case SamplerType::infill:
            return make_infill(vocabulary);
    }
    std::unreachable();
}

bool has_effect(const llama_sampler_ptr& sampler) {
    return !std::string_view(llama_sampler_name(sampler.get())).starts_with(model::kNoOpSamplerPrefix);
}

}  // namespace

std::vector<llama_sampler_ptr> make_stages(const SamplingParams& sampling,
                                           const model::Vocabulary& vocabulary, size_t context) {
    std::vector<llama_sampler_ptr> samplers;
    if (sampling.mirostat != 0) {
        samplers.emplace_back(make_temperature(sampling.temperature, 0, 1));
        return samplers;
    }
    std::vector<SamplerType> seen;
    for (const SamplerType stage : sampling.stages) {
        if (std::ranges::contains(seen, stage)) continue;
        seen.push_back(stage);
        llama_sampler_ptr sampler(make_stage(stage, sampling, vocabulary, static_cast<int32_t>(context)));
        if (has_effect(sampler)) samplers.push_back(std::move(sampler));
    }
    return samplers;
}

llama_sampler_ptr make_draw(const SamplingParams& sampling, const model::Vocabulary& vocabulary) {
    constexpr int32_t kFittedTokens = 100;  // Mirostat 1 fits Zipf's law to this many, as in its paper.
    const uint32_t seed = seed_of(sampling);
    if (sampling.mirostat == 1) {
        return llama_sampler_ptr(llama_sampler_init_mirostat(static_cast<int32_t>(vocabulary.size()), seed,
                                                             sampling.mirostat_tau, sampling.mirostat_eta,
                                                             kFittedTokens));
    }
    return llama_sampler_ptr(sampling.mirostat == 2 ? llama_sampler_init_mirostat_v2(
                                                          seed, sampling.mirostat_tau, sampling.mirostat_eta)
                                                    : llama_sampler_init_dist(seed));
}

}  // namespace reprise::sampling
