#include "model/llama/architectures.h"

#include <llama.h>

#include <algorithm>
#include <array>

#include "model/llama/known_architectures.h"
#include "model/model.h"
#include "model/stored_matrix.h"

namespace reprise::model {

bool is_tested_architecture(std::string_view name) {
    // test_architectures.py keeps this in step with the models that it runs.
    static constexpr auto kTested = std::to_array<std::string_view>(
        {"apertus",       "arwkv7",      "bailingmoe2", "bloom",          "cohere2", "deepseek2",
         "ernie4_5-moe",  "exaone4",     "falcon-h1",   "gemma2",         "gemma3",  "gemma3n",
         "gemma4",        "glm-dsa",     "glm4",        "glm4moe",        "gpt-oss", "granite",
         "granitehybrid", "hunyuan-moe", "jamba",       "kimi-linear",    "lfm2",    "lfm2moe",
         "llama",         "llama4",      "mamba",       "mamba2",         "mimo2",   "minimax-m2",
         "mistral3",      "mistral4",    "nemotron_h",  "nemotron_h_moe", "olmo2",   "phi2",
         "phi3",          "qwen2",       "qwen2vl",     "qwen3",          "qwen35",  "qwen35moe",
         "qwen3moe",      "qwen3next",   "qwen3vl",     "qwen3vlmoe",     "rwkv6",   "rwkv6qwen2",
         "rwkv7",         "seed_oss",    "smollm3",     "step35"});
    return std::ranges::contains(kTested, name);
}

bool has_causal_attention(const Model& model) {
    return model.metadata(model.architecture() + ".attention.causal") != "false";
}

bool is_autoregressive(const Model& model) {
    if (is_encoder_architecture(model.architecture())) return false;
    return has_causal_attention(model) && !llama_model_has_encoder(model.handle()) &&
           !llama_model_is_diffusion(model.handle());
}

bool has_recurrent_layers(const Model& model) {
    return llama_model_is_recurrent(model.handle()) || llama_model_is_hybrid(model.handle());
}

bool has_sparse_attention(const Model& model) {
    return model.metadata(model.architecture() + ".attention.indexer.top_k").has_value();
}

bool needs_separate_streams(const Model& model) {
    return model.architecture() == "minimax-m3";
}

bool has_position_table(const Model& model) {
    return model.architecture() == "bert" || llama_model_rope_type(model.handle()) == LLAMA_ROPE_TYPE_NONE;
}

bool has_classifier(const Model& model) {
    return StoredMatrix::find(model, "cls.output.weight") || StoredMatrix::find(model, "cls.weight");
}

bool ignores_token_types(const Model& model) {
    return model.architecture() == "bert";
}

bool can_batch_embeddings(const Model& model) {
    // llama.cpp splits a recurrent model's batch by sequence, and T5's attention sums over the whole batch.
    return !has_recurrent_layers(model) && !llama_model_has_encoder(model.handle());
}

bool share_micro_batch(const Model& model, BatchEntry entry, BatchEntry next) {
    // Recurrent layers need entries of equal length. A purely recurrent model also needs adjacent sequences.
    if (has_recurrent_layers(model) && entry.tokens != next.tokens) return false;
    return !llama_model_is_recurrent(model.handle()) || next.sequence == entry.sequence + 1;
}

StateCodec::Hints state_hints(const Model& model) {
    const llama_rope_type rope = llama_model_rope_type(model.handle());
    return {
        .window_tokens = static_cast<size_t>(llama_model_n_swa(model.handle())),
        .has_recurrent_state = has_recurrent_layers(model),
        .has_values = model.metadata(model.architecture() + ".attention.key_length_mla").value_or("0") == "0",
        .has_image_positions = rope == LLAMA_ROPE_TYPE_MROPE || rope == LLAMA_ROPE_TYPE_IMROPE};
}

}  // namespace reprise::model
