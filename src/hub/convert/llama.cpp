#include <fmt/format.h>

#include <utility>

#include "hub/convert/architecture.h"
#include "hub/convert/llama_config.h"
#include "hub/convert/planner.h"

namespace reprise::hub {
namespace {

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

class Llama final : public Architecture {
public:
    explicit Llama(const JsonField& config) : config_(LlamaConfig::parse(config)) {}

    [[nodiscard]] ImportedTokenizer tokenizer(const TokenizerFiles& files) const override {
        return import_tokenizer(files, config_.vocabulary);
    }

    [[nodiscard]] GgufPlan plan(StoredTensors stored, const Quantization& quantization,
                                std::string_view origin) const override {
        return plan_llama(config_, std::move(stored), quantization, origin);
    }

private:
    LlamaConfig config_;
};

}  // namespace

std::unique_ptr<Architecture> read_llama(const JsonField& config) {
    return std::make_unique<Llama>(config);
}

}  // namespace reprise::hub
