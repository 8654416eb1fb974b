#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/relaxed_keyword.h"
#include "base/token.h"

namespace reprise::sampling {

/// The samplers that reshape or narrow the choice before a token is drawn.
enum class SamplerType : uint8_t {
    penalties,
    dry,
    top_n_sigma,
    top_k,
    typical,
    top_p,
    min_p,
    xtc,
    temperature,
    infill
};

/// Samplers have `llama-server`'s names and letters.
std::string_view name(SamplerType stage);
std::optional<SamplerType> sampler_from_name(std::string_view name);
std::optional<SamplerType> sampler_from_letter(char letter);

struct Grammar {
    std::string text;  ///< In GBNF. Empty is no grammar.

    /// Bans control tokens, which would match the grammar by their spelling but add no text to the answer.
    bool is_plain_text = false;

    /// A lazy grammar applies only from its first trigger on, and must match the trigger too.
    bool lazy = false;
    Tokens trigger_tokens;
    std::vector<std::string> trigger_words;
    bool skips_reasoning =
        false;  ///< Whether words count only after the reasoning that the budget describes.

    /// ECMAScript patterns. The grammar applies from the first non-empty group, or else from the start of the
    /// match.
    std::vector<std::string> trigger_patterns;

    std::vector<RelaxedKeyword> relaxed;  ///< The JSON schema keywords that it does not enforce.
};

/// Ends an answer's reasoning by force once it has taken enough tokens.
struct ReasoningBudget {
    std::optional<size_t> tokens;  ///< No limit if absent.
    std::string message;           ///< Inserted before the closing tag.

    /// The model's tags around reasoning, such as <think>. Without them the budget has no effect.
    std::string open;
    std::string close;
    bool is_open = false;  ///< Whether the prompt ends inside reasoning.
};

struct LogitBias {
    Token token = 0;
    float amount = 0;  ///< Added to the logit. Minus infinity bans the token.
};

/// How a token is chosen from logits. The defaults are `llama-server`'s, and each number must be within the
/// range of its ParamSpec.
struct SamplingParams {
    float temperature = 0.8F;  ///< Zero or less takes the likeliest token.
    float dynatemp_range = 0;
    float dynatemp_exponent = 1;

    int32_t top_k = 40;  ///< Zero or less is off.
    float top_p = 0.95F;
    float min_p = 0.05F;
    float typical_p = 1;
    float top_n_sigma = -1;  ///< Zero or less is off.
    float xtc_probability = 0;
    float xtc_threshold = 0.1F;
    int32_t min_keep = 0;

    int32_t repeat_last_n = 64;  ///< -1 is the whole context.
    float repeat_penalty = 1;
    float presence_penalty = 0;
    float frequency_penalty = 0;

    float dry_multiplier = 0;
    float dry_base = 1.75F;
    int32_t dry_allowed_length = 2;
    int32_t dry_penalty_last_n = -1;  ///< -1 is the whole context.
    std::vector<std::string> dry_sequence_breakers = {"\n", ":", "\"", "*"};

    int32_t mirostat = 0;  ///< Version 1 or 2 replaces all stages but the plain temperature.
    float mirostat_tau = 5;
    float mirostat_eta = 0.1F;

    /// In the order in which they run. One that is listed again still runs once.
    std::vector<SamplerType> stages = {
        SamplerType::penalties, SamplerType::dry,     SamplerType::top_n_sigma,
        SamplerType::top_k,     SamplerType::typical, SamplerType::top_p,
        SamplerType::min_p,     SamplerType::xtc,     SamplerType::temperature};

    std::vector<LogitBias> biases;
    Grammar grammar;
    ReasoningBudget reasoning;
    std::optional<uint32_t> seed;  ///< Random if absent.
    bool ignore_eos = false;       ///< Choose a token that ends generation only if no other is allowed.
};

/// A number in SamplingParams: its name in a request, and the range in which the samplers' arithmetic is
/// finite.
template <class T>
struct ParamSpec {
    std::string_view name;
    T SamplingParams::* member;
    T min = std::numeric_limits<T>::lowest();
    T max = std::numeric_limits<T>::max();
};

inline constexpr auto kFloatParams = std::to_array<ParamSpec<float>>({
    {"temperature", &SamplingParams::temperature},
    {"dynatemp_range", &SamplingParams::dynatemp_range, -1000, 1000},
    {"dynatemp_exponent", &SamplingParams::dynatemp_exponent, 0, 1000},
    {"top_p", &SamplingParams::top_p, 0, 1},
    {"min_p", &SamplingParams::min_p, 0, 1},
    {"typical_p", &SamplingParams::typical_p, 0, 1},
    {"top_n_sigma", &SamplingParams::top_n_sigma, -1000, 1000},
    {"xtc_probability", &SamplingParams::xtc_probability, 0, 1},
    {"xtc_threshold", &SamplingParams::xtc_threshold, 0, 1},
    {"repeat_penalty", &SamplingParams::repeat_penalty, 0, 1000},
    {"presence_penalty", &SamplingParams::presence_penalty, -1000, 1000},
    {"frequency_penalty", &SamplingParams::frequency_penalty, -1000, 1000},
    {"dry_multiplier", &SamplingParams::dry_multiplier, 0, 1000},
    {"dry_base", &SamplingParams::dry_base, 0, 1000},
    {"mirostat_tau", &SamplingParams::mirostat_tau, 0, 1000},
    {"mirostat_eta", &SamplingParams::mirostat_eta, 0, 1000},
});

inline constexpr auto kIntegerParams = std::to_array<ParamSpec<int32_t>>({
    {"top_k", &SamplingParams::top_k, -1},
    {"min_keep", &SamplingParams::min_keep, 0},
    {"repeat_last_n", &SamplingParams::repeat_last_n, -1},
    {"dry_allowed_length", &SamplingParams::dry_allowed_length, 0},
    {"dry_penalty_last_n", &SamplingParams::dry_penalty_last_n, -1},
    {"mirostat", &SamplingParams::mirostat, 0, 2},
});

struct TokenProb {
    Token token = 0;
    float probability = 0;
};

/// Chooses one sequence's tokens. With a seed, the same prompt and logits give the same choices.
class Sampler {
public:
    virtual ~Sampler() = default;

    /// Feeds the prompt to the repetition penalties. Call it once, before sample().
    virtual void accept_prompt(TokenSpan /*prompt*/) {}

    /// Must not be called once is_stuck() is true.
    virtual Token sample(std::span<const float> logits) = 0;

    /// The candidates from which the last token was drawn, in no order.
    [[nodiscard]] virtual std::vector<TokenProb> token_probs() const { return {}; }

    /// Whether the grammar and the banned tokens allow no next token. The last token sampled must then be
    /// dropped.
    [[nodiscard]] virtual bool is_stuck() const { return false; }
};

}  // namespace reprise::sampling
