#include "app/models/ollama_layouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "model/llama/known_architectures.h"

namespace reprise::app {
namespace {

/// A key or a tensor that only Ollama's files of an architecture have. A key is given without the
/// architecture's name, and a tensor by the end of its own.
struct LayoutMark {
    std::string_view architecture;
    std::string_view name;
};

constexpr auto kMarkingKeys = std::to_array<LayoutMark>({
    {"gemma3", "rope.global.freq_base"},
    {"gemma3", "rope.local.freq_base"},
    {"laguna", "rope.swa.dimension_count"},
    {"laguna", "rope.swa.freq_base"},
    {"mistral3", "rope.scaling.beta_fast"},
    {"mistral3", "rope.scaling.mscale_all_dim"},
    {"mistral3", "rope.scaling_beta"},
    {"qwen35", "rope.mrope_interleaved"},
    {"qwen35", "ssm.v_head_reordered"},
    {"qwen35moe", "rope.mrope_interleaved"},
    {"qwen35moe", "ssm.v_head_reordered"},
});

constexpr auto kMarkingTensors = std::to_array<LayoutMark>({
    {"gemma3", "dense.0.weight"},
    {"laguna", ".attn_g.weight"},
    {"lfm2", "output_norm.weight"},
    {"nemotron_h_moe", ".ffn_latent_in.weight"},
    {"qwen3next", ".ssm_dt"},
});

/// The starts of the names of tensors that llama.cpp wants in a separate file, or not at all.
constexpr std::array<std::string_view, 5> kForeignTensors{"v.", "a.", "mm.", "mtp.", "model.vision_tower."};

int64_t rows_of(const model::GgufSummary& model, std::string_view tensor) {
    const auto found = model.tensors.find(tensor);
    return found == model.tensors.end() || found->second.size() < 2 ? 0 : found->second[1];
}

int64_t length_of(const model::GgufSummary& model, std::string_view array) {
    const auto found = model.array_sizes.find(array);
    return found == model.array_sizes.end() ? 0 : static_cast<int64_t>(found->second);
}

bool is_foreign_tensor(std::string_view name) {
    return std::ranges::any_of(kForeignTensors,
                               [&](std::string_view start) { return name.starts_with(start); });
}

/// Empty if there is no difference.
std::string difference_in_tensors(const model::GgufSummary& model) {
    for (const auto& [name, shape] : model.tensors) {
        if (is_foreign_tensor(name))
            return fmt::format("an encoder or a draft head shares the model's file, as {:.60?}", name);
        for (const LayoutMark& mark : kMarkingTensors) {
            if (mark.architecture == model.architecture && name.ends_with(mark.name))
                return fmt::format("it has the tensor {:.60?}", name);
        }
    }
    if (!model.architecture.starts_with("gemma3")) return {};
    for (const char* table : {"token_embd.weight", "per_layer_token_embd.weight"}) {
        const int64_t rows = rows_of(model, table);
        if (rows > 0 && rows != length_of(model, "tokenizer.ggml.tokens"))
            return "its vocabulary and its embeddings differ in size";
    }
    return {};
}

std::string difference_in_keys(const model::GgufSummary& model) {
    for (const LayoutMark& mark : kMarkingKeys) {
        const std::string key = fmt::format("{}.{}", mark.architecture, mark.name);
        if (mark.architecture == model.architecture && model.metadata.contains(key))
            return "it has the key " + key;
    }
    if (model.architecture.starts_with("qwen3vl") &&
        length_of(model, model.architecture + ".rope.dimension_sections") == 0)
        return "it does not give its RoPE sections";
    return {};
}

}  // namespace

std::string layout_problem(const model::GgufSummary& model) {
    std::string difference = model::knows_architecture(model.architecture)
                                 ? difference_in_tensors(model)
                                 : fmt::format("the architecture {:.60?} is unknown", model.architecture);
    if (difference.empty()) difference = difference_in_keys(model);
    if (difference.empty()) return {};
    return fmt::format(
        "Ollama stores it in a layout that llama.cpp cannot load ({}): get a GGUF of this model from Hugging "
        "Face, with `reprise model pull OWNER/REPO`",
        difference);
}

bool lacks_llama3_pre_tokenizer(const model::GgufSummary& model) {
    constexpr int64_t kLlama3Tokens = 128'256;
    const std::string named = model.text("tokenizer.ggml.pre");
    return model.architecture == "llama" && model.text("tokenizer.ggml.model") == "gpt2" &&
           length_of(model, "tokenizer.ggml.tokens") == kLlama3Tokens &&
           (named.empty() || named == "default");
}

bool names_projector_type(const model::GgufSummary& projector) {
    return projector.metadata.contains("clip.projector_type") ||
           projector.metadata.contains("clip.vision.projector_type");
}

}  // namespace reprise::app
