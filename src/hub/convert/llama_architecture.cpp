#include "hub/convert/llama_architecture.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "hub/convert/architecture.h"
#include "hub/convert/plan.h"

namespace reprise::hub {
namespace {

void require_plain_llama(const JsonField& config) {
    if (config["hidden_act"].text_or("silu") != "silu") config["hidden_act"].fail_unsupported("silu");
    if (config["rope_interleaved"].flag_or(false)) config["rope_interleaved"].fail_unsupported("false");
    require_plain_weights(config);
    if (!config["auto_map"]["AutoModelForCausalLM"].is_null()) {
        config["auto_map"]["AutoModelForCausalLM"].fail_unsupported("models that bring no code of their own");
    }
}

/// Llama 3's RoPE scaling: frequencies that complete fewer than `low_freq_factor` rotations in the original
/// context are divided by `factor`, those that complete more than `high_freq_factor` are kept, and the rest
/// are interpolated.
std::vector<float> llama3_divisors(const JsonField& rope, const LlamaConfig& model) {
    const double factor = positive(rope["factor"]);
    const double low = positive(rope["low_freq_factor"]);
    const double high = positive(rope["high_freq_factor"]);
    if (high <= low) rope["high_freq_factor"].fail_invalid("above low_freq_factor");
    const double context = size_or(rope["original_max_position_embeddings"], model.context);
    std::vector<float> divisors;
    for (uint32_t i = 0; i < model.head_size; i += 2) {
        const double frequency = std::pow(double{model.rope_base}, -static_cast<double>(i) / model.head_size);
        const double rotations = context * frequency / (2 * std::numbers::pi);
        const double kept = std::clamp((rotations - low) / (high - low), 0.0, 1.0);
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
    if (fraction.number_or(1) != 1) fraction.fail_unsupported("1");

    const JsonField type = rope["rope_type"].or_else(rope["type"]);
    if (type.is_null()) {
        for (const auto& [key, value] : rope.fields()) {
            if (key != "rope_theta" && key != "partial_rotary_factor")
                value.fail_unsupported("scaling with a rope_type");
        }
    } else if (type.text() == "llama3") {
        model.rope_divisors = llama3_divisors(rope, model);
    } else if (type.text() == "linear") {
        model.rope_linear_factor = static_cast<float>(positive(rope["factor"]));
    } else if (type.text() != "default") {
        type.fail_unsupported("default, linear and llama3");
    }
}

using Kind = MatrixRole::Kind;

Metadata describe(const LlamaConfig& config) {
    Metadata metadata{{"general.architecture", std::string("llama")},
                      {"llama.block_count", config.layers},
                      {"llama.context_length", config.context},
                      {"llama.embedding_length", config.embedding},
                      {"llama.feed_forward_length", config.feed_forward},
                      {"llama.vocab_size", config.vocabulary},
                      {"llama.attention.head_count", config.heads},
                      {"llama.attention.head_count_kv", config.kv_heads},
                      {"llama.attention.key_length", config.head_size},
                      {"llama.attention.value_length", config.head_size},
                      {"llama.attention.layer_norm_rms_epsilon", config.norm_epsilon},
                      {"llama.rope.dimension_count", config.head_size},
                      {"llama.rope.freq_base", config.rope_base}};
    if (config.rope_linear_factor != 1) {
        metadata["llama.rope.scaling.type"] = std::string("linear");
        metadata["llama.rope.scaling.factor"] = config.rope_linear_factor;
    }
    return metadata;
}

void plan_layer(Planner& planner, const LlamaConfig& config, uint32_t layer) {
    const std::string from = fmt::format("model.layers.{}.", layer);
    const std::string to = fmt::format("blk.{}.", layer);
    const auto role = [&](Kind kind) {
        return MatrixRole{kind, layer, config.layers, config.kv_heads < config.heads};
    };
    const uint64_t width = config.embedding;
    const uint64_t queries = uint64_t{config.heads} * config.head_size;
    const uint64_t keys = uint64_t{config.kv_heads} * config.head_size;

    bool bias = config.has_attention_bias;
    planner.norm(from + "input_layernorm", to + "attn_norm", width);
    planner.linear(from + "self_attn.q_proj", to + "attn_q", {queries, width, bias, {}, config.head_size});
    planner.linear(from + "self_attn.k_proj", to + "attn_k", {keys, width, bias, {}, config.head_size});
    planner.linear(from + "self_attn.v_proj", to + "attn_v",
                   {keys, width, bias, role(Kind::attention_value)});
    planner.linear(from + "self_attn.o_proj", to + "attn_output", {width, queries, bias});

    bias = config.has_feed_forward_bias;
    planner.norm(from + "post_attention_layernorm", to + "ffn_norm", width);
    planner.linear(from + "mlp.gate_proj", to + "ffn_gate", {config.feed_forward, width, bias});
    planner.linear(from + "mlp.up_proj", to + "ffn_up", {config.feed_forward, width, bias});
    planner.linear(from + "mlp.down_proj", to + "ffn_down",
                   {width, config.feed_forward, bias, role(Kind::feed_forward_down)});
}

class Llama final : public Architecture {
public:
    explicit Llama(const JsonField& config) : config_(LlamaConfig::parse(config)) {}

    [[nodiscard]] ImportedTokenizer tokenizer(const TokenizerFiles& files) const override {
        return import_tokenizer(files, config_.vocabulary);
    }

    [[nodiscard]] ImportPlan plan(StoredTensors stored, const Quantization& quantization,
                                  std::string_view origin) const override {
        return {.model = plan_llama(config_, std::move(stored), quantization, origin)};
    }

private:
    LlamaConfig config_;
};

}  // namespace

LlamaConfig LlamaConfig::parse(const JsonField& config) {
    for (const JsonField& architecture : config["architectures"].items()) {
        if (architecture.text() != "LlamaForCausalLM")
            architecture.fail_unsupported("LlamaForCausalLM, SmolVLM and BERT");
    }
    if (config["model_type"].text_or("") != "llama")
        config["model_type"].fail_unsupported("llama, idefics3, smolvlm and bert");
    return parse_text_config(config);
}

LlamaConfig LlamaConfig::parse_text_config(const JsonField& config) {
    if (config["model_type"].text_or("llama") != "llama") config["model_type"].fail_unsupported("llama");
    require_plain_llama(config);
    LlamaConfig model{.layers = size_or(config["num_hidden_layers"], 32, kMaxLayers),
                      .embedding = size_or(config["hidden_size"], 4096),
                      .feed_forward = size_or(config["intermediate_size"], 11008),
                      .heads = size_or(config["num_attention_heads"], 32),
                      .vocabulary = size(config["vocab_size"]),
                      .context = size_or(config["max_position_embeddings"], 2048),
                      .norm_epsilon = positive_or(config["rms_norm_eps"], 1e-6F),
                      .has_attention_bias = config["attention_bias"].flag_or(false),
                      .has_feed_forward_bias = config["mlp_bias"].flag_or(false),
                      .ties_embeddings = config["tie_word_embeddings"].flag_or(false)};
    model.kv_heads = size_or(config["num_key_value_heads"], model.heads);
    if (model.heads % model.kv_heads != 0) {
        config["num_key_value_heads"].fail_invalid("a divisor of num_attention_heads");
    }
    model.head_size = size_or(config["head_dim"], model.embedding / model.heads);
    if (model.head_size == 0 || model.head_size % 2 != 0) config["head_dim"].fail_invalid("an even number");
    parse_rope(config, model);
    return model;
}

GgufPlan plan_llama(const LlamaConfig& config, StoredTensors stored, const Quantization& quantization,
                    std::string_view origin) {
    // Old checkpoints saved these, though they follow from the config.
    std::erase_if(stored, [](const auto& tensor) { return tensor.first.ends_with("rotary_emb.inv_freq"); });
    Planner planner(std::move(stored), quantization, origin);
    const Planner::Linear output{config.vocabulary, config.embedding, false, {.kind = Kind::output}};
    // A tied matrix may be saved under either of its names. If both are there, keep both.
    if (config.ties_embeddings && planner.has("model.embed_tokens") != planner.has("lm_head")) {
        planner.linear(planner.has("lm_head") ? "lm_head" : "model.embed_tokens", "token_embd", output);
    } else {
        planner.linear("model.embed_tokens", "token_embd", {config.vocabulary, config.embedding});
        planner.linear("lm_head", "output", output);
    }
    planner.norm("model.norm", "output_norm", config.embedding);
    for (uint32_t layer = 0; layer < config.layers; ++layer) plan_layer(planner, config, layer);

    GgufPlan plan{.metadata = describe(config), .tensors = std::move(planner).finish("Llama")};
    if (!config.rope_divisors.empty()) {
        plan.tensors.push_back({.name = "rope_freqs.weight", .values = config.rope_divisors});
    }
    return plan;
}

std::unique_ptr<Architecture> read_llama(const JsonField& config) {
    return std::make_unique<Llama>(config);
}

}  // namespace reprise::hub
