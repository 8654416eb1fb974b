// Idefics3 and SmolVLM: a SigLIP encoder, a pixel shuffle and one matrix, in front of a Llama.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "hub/convert/architecture.h"
#include "hub/convert/llama_architecture.h"
#include "hub/convert/plan.h"

namespace reprise::hub {
namespace {

constexpr uint32_t kColours = 3;
constexpr uint32_t kMaxImageEdge = 4096;  // transformers scales a larger image down once more.

/// Absent fields have the defaults of transformers.
struct VisionConfig {
    uint32_t layers, embedding, feed_forward, heads, tile, patch, shuffle;
    float norm_epsilon;
};

VisionConfig parse_vision(const JsonField& config) {
    const JsonField vision = config["vision_config"];
    if (vision["hidden_act"].text_or("gelu_pytorch_tanh") != "gelu_pytorch_tanh")
        vision["hidden_act"].fail_unsupported("gelu_pytorch_tanh");
    const VisionConfig parsed{.layers = size_or(vision["num_hidden_layers"], 12, kMaxLayers),
                              .embedding = size_or(vision["hidden_size"], 1152),
                              .feed_forward = size_or(vision["intermediate_size"], 3072),
                              .heads = size_or(vision["num_attention_heads"], 16),
                              .tile = size_or(vision["image_size"], 224, kMaxImageEdge),
                              .patch = size_or(vision["patch_size"], 32),
                              .shuffle = size_or(config["scale_factor"], 2),
                              .norm_epsilon = positive_or(vision["layer_norm_eps"], 1e-6F)};
    if (parsed.embedding % parsed.heads != 0)
        vision["num_attention_heads"].fail_invalid("a divisor of hidden_size");
    // llama.cpp would take such a file for an old one, in which the two matrices have each other's names.
    if (parsed.feed_forward == parsed.embedding)
        vision["intermediate_size"].fail_unsupported("a size other than hidden_size");
    if (parsed.patch > parsed.tile) vision["patch_size"].fail_invalid("at most image_size");
    if (parsed.shuffle == 1 || parsed.tile / parsed.patch % parsed.shuffle != 0)
        config["scale_factor"].fail_unsupported("a divisor, above 1, of the patches along an image's side");
    return parsed;
}

/// A mean or a standard deviation for each colour.
std::vector<float> per_colour(const JsonField& field) {
    std::vector<float> values(kColours, 0.5F);
    if (field.is_null()) return values;
    const std::vector<JsonField> items = field.is_array() ? field.items() : std::vector(kColours, field);
    if (items.size() != kColours) field.fail_invalid("three numbers");
    std::ranges::transform(items, values.begin(),
                           [](const JsonField& item) { return static_cast<float>(item.number()); });
    return values;
}

/// Refuses what model::Idefics3Tiling would not reproduce.
Metadata describe_preprocessing(const JsonField& preprocessor, const VisionConfig& vision) {
    constexpr uint32_t kDefaultTile = 364;
    constexpr double kLanczos = 1;  // Pillow's number for it.
    for (const char* step : {"do_resize", "do_image_splitting", "do_rescale", "do_normalize"}) {
        if (!preprocessor[step].flag_or(true)) preprocessor[step].fail_unsupported("true");
    }
    if (preprocessor["resample"].number_or(kLanczos) != kLanczos)
        preprocessor["resample"].fail_unsupported("1 (Lanczos)");
    if (std::abs(preprocessor["rescale_factor"].number_or(1.0 / 255) * 255 - 1) > 1e-6)
        preprocessor["rescale_factor"].fail_unsupported("1/255");
    const JsonField tile = preprocessor["max_image_size"]["longest_edge"];
    if (size_or(tile, kDefaultTile) != vision.tile) tile.fail_unsupported("the encoder's image_size");
    const JsonField edge = preprocessor["size"]["longest_edge"];
    return {{"clip.vision.preproc_image_size",
             preprocessor["size"].is_null() ? 4 * kDefaultTile : size(edge, kMaxImageEdge)},
            {"clip.vision.image_mean", per_colour(preprocessor["image_mean"])},
            {"clip.vision.image_std", per_colour(preprocessor["image_std"])}};
}

Metadata describe_encoder(const VisionConfig& vision, uint32_t text_embedding) {
    return {{"general.architecture", std::string("clip")},
            {"general.type", std::string("mmproj")},
            {"clip.projector_type", std::string("idefics3")},
            {"clip.has_vision_encoder", true},
            {"clip.use_gelu", true},
            {"clip.vision.block_count", vision.layers},
            {"clip.vision.embedding_length", vision.embedding},
            {"clip.vision.feed_forward_length", vision.feed_forward},
            {"clip.vision.attention.head_count", vision.heads},
            {"clip.vision.attention.layer_norm_epsilon", vision.norm_epsilon},
            {"clip.vision.image_size", vision.tile},
            {"clip.vision.patch_size", vision.patch},
            {"clip.vision.projector.scale_factor", vision.shuffle},
            {"clip.vision.projection_dim", text_embedding}};
}

void plan_encoder(Planner& planner, const VisionConfig& vision, uint32_t text_embedding) {
    const std::string tower = "model.vision_model.";
    const uint64_t width = vision.embedding;
    const uint64_t side = vision.tile / vision.patch;
    planner.convolution(tower + "embeddings.patch_embedding", "v.patch_embd",
                        {width, kColours, vision.patch, vision.patch});
    planner.linear(tower + "embeddings.position_embedding", "v.position_embd",
                   {side * side, width, false, {.kind = MatrixRole::Kind::unquantized}});
    for (uint32_t layer = 0; layer < vision.layers; ++layer) {
        const std::string from = fmt::format("{}encoder.layers.{}.", tower, layer);
        const std::string to = fmt::format("v.blk.{}.", layer);
        planner.norm(from + "layer_norm1", to + "ln1", width, /*has_bias=*/true);
        for (const char* part : {"q", "k", "v", "out"}) {
            planner.linear(fmt::format("{}self_attn.{}_proj", from, part), fmt::format("{}attn_{}", to, part),
                           {width, width, true});
        }
        planner.norm(from + "layer_norm2", to + "ln2", width, /*has_bias=*/true);
        planner.linear(from + "mlp.fc1", to + "ffn_up", {vision.feed_forward, width, true});
        planner.linear(from + "mlp.fc2", to + "ffn_down", {width, vision.feed_forward, true});
    }
    planner.norm(tower + "post_layernorm", "v.post_ln", width, /*has_bias=*/true);
    planner.linear("model.connector.modality_projection.proj", "mm.model.fc",
                   {text_embedding, width * vision.shuffle * vision.shuffle});
}

/// Moves the language model's tensors out of `stored`, and names them as a plain Llama does.
StoredTensors take_text_model(StoredTensors& stored) {
    constexpr std::string_view kPrefix = "model.text_model.";
    StoredTensors text;
    for (auto& [name, tensor] : std::exchange(stored, {})) {
        if (name.starts_with(kPrefix)) {
            text.emplace("model." + name.substr(kPrefix.size()), std::move(tensor));
        } else {
            (name.starts_with("lm_head.") ? text : stored).emplace(name, std::move(tensor));
        }
    }
    return text;
}

class Idefics3 final : public Architecture {
public:
    Idefics3(const JsonField& config, const JsonField& preprocessor)
        : text_(LlamaConfig::parse_text_config(config["text_config"])),
          vision_(parse_vision(config)),
          metadata_(describe_preprocessing(preprocessor, vision_)) {
        require_plain_weights(config);
        text_.ties_embeddings |= config["tie_word_embeddings"].flag_or(false);
        metadata_.merge(describe_encoder(vision_, text_.embedding));
    }

    [[nodiscard]] ImportedTokenizer tokenizer(const TokenizerFiles& files) const override {
        return import_tokenizer(files, text_.vocabulary);
    }

    [[nodiscard]] bool has_projector() const override { return true; }

    [[nodiscard]] ImportPlan plan(StoredTensors stored, const Quantization& quantization,
                                  std::string_view origin) const override {
        GgufPlan model = plan_llama(text_, take_text_model(stored), quantization, origin);
        // The encoder stays unquantized, as in most published projectors.
        Planner planner(std::move(stored),
                        ggml_is_quantized(quantization.type) ? Quantization::named("F16") : quantization,
                        origin);
        plan_encoder(planner, vision_, text_.embedding);
        return {
            .model = std::move(model),
            .projector = GgufPlan{.metadata = metadata_, .tensors = std::move(planner).finish("SmolVLM")}};
    }

private:
    LlamaConfig text_;
    VisionConfig vision_;
    Metadata metadata_;  ///< Of the projector.
};

}  // namespace

std::unique_ptr<Architecture> read_idefics3(const JsonField& config, const JsonField& preprocessor) {
    return std::make_unique<Idefics3>(config, preprocessor);
}

}  // namespace reprise::hub
