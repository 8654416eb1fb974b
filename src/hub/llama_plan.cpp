#include "hub/llama_plan.h"

#include <format>
#include <utility>

#include "core/error.h"
#include "hub/text.h"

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

std::string to_text(const std::vector<uint64_t>& shape) {
    std::string sizes;
    for (const uint64_t size : shape) append(sizes, ", ", std::to_string(size));
    return "[" + sizes + "]";
}

/// Moves tensors from a checkpoint to a plan. Names are given without ".weight" or ".bias".
class Planner {
public:
    Planner(StoredTensors stored, const Quantization& quantization, std::string_view origin)
        : stored_(std::move(stored)), quantization_(quantization), origin_(origin) {}

    struct Linear {
        uint64_t rows, columns;
        bool has_bias = false;
        MatrixRole role;
        size_t rotary_rows = 0;
    };

    [[nodiscard]] bool has(const std::string& from) const { return stored_.contains(from + ".weight"); }

    void norm(const std::string& from, const std::string& to, uint64_t size) {
        planned_.push_back({.name = to + ".weight", .values = take(from + ".weight", {size})});
    }

    void linear(const std::string& from, const std::string& to, const Linear& linear) {
        planned_.push_back({.name = to + ".weight",
                            .type = quantization_.type_for(linear.role, linear.columns),
                            .values = take(from + ".weight", {linear.rows, linear.columns}),
                            .rotary_rows = linear.rotary_rows});
        if (!linear.has_bias) return;
        planned_.push_back({.name = to + ".bias",
                            .values = take(from + ".bias", {linear.rows}),
                            .rotary_rows = linear.rotary_rows});
    }

    /// A tensor left over would be a part of the model that the GGUF file silently lacks.
    std::vector<PlannedTensor> finish() && {
        // Old checkpoints saved these, though they follow from the config.
        std::erase_if(stored_,
                      [](const auto& tensor) { return tensor.first.ends_with("rotary_emb.inv_freq"); });
        if (!stored_.empty()) {
            throw Error(Fault::unsupported,
                        std::format("{} has the tensor {}, which its config.json gives no "
                                    "place in a Llama: use a GGUF of this model",
                                    origin_, quote(stored_.begin()->first)));
        }
        return std::move(planned_);
    }

private:
    StoredTensor take(const std::string& name, const std::vector<uint64_t>& shape) {
        auto node = stored_.extract(name);
        if (node && node.mapped().shape == shape) return std::move(node.mapped());
        throw Error(
            Fault::invalid,
            std::format("{}: the tensor {} is {}, but config.json implies {}: the files do not "
                        "belong together",
                        origin_, name, node ? to_text(node.mapped().shape) : "missing", to_text(shape)));
    }

    StoredTensors stored_;
    Quantization quantization_;
    std::string_view origin_;
    std::vector<PlannedTensor> planned_;
};

void plan_layer(Planner& planner, const LlamaConfig& config, uint32_t layer) {
    const std::string from = std::format("model.layers.{}.", layer);
    const std::string to = std::format("blk.{}.", layer);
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

}  // namespace

Plan plan_llama(const LlamaConfig& config, StoredTensors stored, const Quantization& quantization,
                std::string_view origin) {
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

    Plan plan{.metadata = describe(config), .tensors = std::move(planner).finish()};
    if (!config.rope_divisors.empty()) {
        plan.tensors.push_back({.name = "rope_freqs.weight", .values = config.rope_divisors});
    }
    return plan;
}

}  // namespace reprise::hub
