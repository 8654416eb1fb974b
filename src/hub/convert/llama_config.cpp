#include "hub/convert/llama_config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "hub/convert/config_fields.h"

namespace reprise::hub {
namespace {

void require_plain_llama(const JsonField& config) {
    for (const JsonField& architecture : config["architectures"].items()) {
        if (architecture.text() != "LlamaForCausalLM") architecture.refuse("LlamaForCausalLM and BERT");
    }
    if (config["model_type"].text_or("") != "llama") config["model_type"].refuse("llama and bert");
    if (config["hidden_act"].text_or("silu") != "silu") config["hidden_act"].refuse("silu");
    if (config["rope_interleaved"].flag_or(false)) config["rope_interleaved"].refuse("false");
    require_plain_weights(config);
    if (!config["auto_map"]["AutoModelForCausalLM"].is_null()) {
        config["auto_map"]["AutoModelForCausalLM"].refuse("models that bring no code of their own");
    }
}

/// Llama 3 slows by `factor` the frequencies that turn less than `low_freq_factor` times in the original
/// context, keeps those that turn more than `high_freq_factor` times, and blends between.
std::vector<float> llama3_divisors(const JsonField& rope, const LlamaConfig& model) {
    const double factor = positive(rope["factor"]);
    const double low = positive(rope["low_freq_factor"]);
    const double high = positive(rope["high_freq_factor"]);
    if (high <= low) rope["high_freq_factor"].reject("above low_freq_factor");
    const double context = size_or(rope["original_max_position_embeddings"], model.context);
    std::vector<float> divisors;
    for (uint32_t i = 0; i < model.head_size; i += 2) {
        const double frequency = std::pow(double{model.rope_base}, -static_cast<double>(i) / model.head_size);
        const double turns = context * frequency / (2 * std::numbers::pi);
        const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
        divisors.push_back(static_cast<float>(1 / std::lerp(1 / factor, 1.0, kept)));
    }
    return divisors;
}

// Since version 5, transformers writes `rope_parameters` in place of `rope_scaling` and `rope_theta`.
void parse_rope(const JsonField& config, LlamaConfig& model) {
    const JsonField rope = config["rope_scaling"].or_else(config["rope_parameters"]);
    const JsonField base = rope["rope_theta"].or_else(config["rope_theta"]);
    model.rope_base = positive_or(base.or_else(config["rope_parameters"]["rope_theta"]), 10000);
    const JsonField fraction = rope["partial_rotary_factor"].or_else(config["partial_rotary_factor"]);
    if (fraction.number_or(1) != 1) fraction.refuse("1");

    const JsonField type = rope["rope_type"].or_else(rope["type"]);
    if (type.is_null()) {
        for (const auto& [key, value] : rope.fields()) {
            if (key != "rope_theta" && key != "partial_rotary_factor")
                value.refuse("scaling with a rope_type");
        }
    } else if (type.text() == "llama3") {
        model.rope_divisors = llama3_divisors(rope, model);
    } else if (type.text() == "linear") {
        model.rope_linear_factor = static_cast<float>(positive(rope["factor"]));
    } else if (type.text() != "default") {
        type.refuse("default, linear and llama3");
    }
}

}  // namespace

LlamaConfig LlamaConfig::parse(const JsonField& config) {
    require_plain_llama(config);
    LlamaConfig model{.layers = size(config["num_hidden_layers"], kMaxLayers),
                      .embedding = size(config["hidden_size"]),
                      .feed_forward = size(config["intermediate_size"]),
                      .heads = size(config["num_attention_heads"]),
                      .vocabulary = size(config["vocab_size"]),
                      .context = size_or(config["max_position_embeddings"], 2048),
                      .norm_epsilon = positive_or(config["rms_norm_eps"], 1e-6F),
                      .has_attention_bias = config["attention_bias"].flag_or(false),
                      .has_feed_forward_bias = config["mlp_bias"].flag_or(false),
                      .ties_embeddings = config["tie_word_embeddings"].flag_or(false)};
    model.kv_heads = size_or(config["num_key_value_heads"], model.heads);
    if (model.heads % model.kv_heads != 0) {
        config["num_key_value_heads"].reject("a divisor of num_attention_heads");
    }
    model.head_size = size_or(config["head_dim"], model.embedding / model.heads);
    if (model.head_size == 0 || model.head_size % 2 != 0) config["head_dim"].reject("an even number");
    parse_rope(config, model);
    return model;
}

}  // namespace reprise::hub
