#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "hub/convert/architecture.h"
#include "hub/convert/encoder_tokenizer.h"
#include "hub/convert/plan.h"
#include "hub/convert/tokenizer_definition.h"

namespace reprise::hub {
namespace {

using Kind = MatrixRole::Kind;

constexpr std::string_view kClassifier = "BertForSequenceClassification";
constexpr uint32_t kRankPooling = 4;

/// GGUF's number for the mode of a Pooling module.
std::optional<uint32_t> parse_pooling(const JsonField& pooling) {
    struct Mode {
        std::string_view name, flag;
        uint32_t number;
    };
    constexpr std::array<Mode, 3> kModes{{{"mean", "pooling_mode_mean_tokens", 1},
                                          {"cls", "pooling_mode_cls_token", 2},
                                          {"lasttoken", "pooling_mode_lasttoken", 3}}};
    // Older versions write a flag for each mode, and newer ones the mode's name.
    std::optional<uint32_t> number;
    for (const auto& [key, value] : pooling.fields()) {
        const bool is_name = key == "pooling_mode";
        if (!is_name && !(key.starts_with("pooling_mode_") && value.flag())) continue;
        const auto* mode = is_name ? std::ranges::find(kModes, value.text(), &Mode::name)
                                   : std::ranges::find(kModes, key, &Mode::flag);
        if (mode == kModes.end() || number) value.fail_unsupported("one of mean, cls and lasttoken pooling");
        number = mode->number;
    }
    return number;
}

/// Throws for an unsupported setting. Returns whether the model has a sequence classification head.
bool check_config(const JsonField& config) {
    constexpr std::array<std::string_view, 4> kKnown{"BertModel", "BertForMaskedLM", "BertForPreTraining",
                                                     kClassifier};
    bool classifies = false;
    for (const JsonField& architecture : config["architectures"].items()) {
        if (!std::ranges::contains(kKnown, architecture.text()))
            architecture.fail_unsupported(
                "BertModel, alone or with a head for pre-training or sequence classification");
        classifies |= architecture.text() == kClassifier;
    }
    // llama.cpp uses the tanh approximation of GELU, which is within 0.0005 of the exact function.
    constexpr std::array<std::string_view, 3> kGelu{"gelu", "gelu_new", "gelu_pytorch_tanh"};
    if (!std::ranges::contains(kGelu, config["hidden_act"].text_or("gelu")))
        config["hidden_act"].fail_unsupported("gelu");
    if (config["position_embedding_type"].text_or("absolute") != "absolute")
        config["position_embedding_type"].fail_unsupported("absolute");
    if (config["is_decoder"].flag_or(false)) config["is_decoder"].fail_unsupported("false");
    if (!config["auto_map"]["AutoModel"].is_null())
        config["auto_map"]["AutoModel"].fail_unsupported("models that bring no code of their own");
    require_plain_weights(config);
    return classifies;
}

std::vector<std::string> parse_labels(const JsonField& config) {
    const size_t named = config["id2label"].fields().size();
    std::vector<std::string> labels(named > 0 ? named : size_or(config["num_labels"], 2));
    for (size_t id = 0; id < labels.size(); ++id)
        labels[id] = config["id2label"][std::to_string(id)].text_or(fmt::format("LABEL_{}", id));
    return labels;
}

/// Renames the tensors to those of a current, bare BertModel, and drops the pre-training heads.
StoredTensors renamed(StoredTensors stored) {
    StoredTensors tensors;
    while (!stored.empty()) {
        auto node = stored.extract(stored.begin());
        std::string& name = node.key();
        if (name.starts_with("cls.")) continue;
        if (name.starts_with("bert.")) name.erase(0, name.find('.') + 1);
        if (name.ends_with(".gamma")) name.replace(name.rfind('.'), name.size(), ".weight");
        if (name.ends_with(".beta")) name.replace(name.rfind('.'), name.size(), ".bias");
        tensors.insert(std::move(node));
    }
    return tensors;
}

class Bert final : public Architecture {
public:
    Bert(const JsonField& config, const JsonField& pooling)
        : labels_(check_config(config) ? parse_labels(config) : std::vector<std::string>()),
          pooling_(labels_.empty() ? parse_pooling(pooling) : kRankPooling),
          layers_(size(config["num_hidden_layers"], kMaxLayers)),
          width_(size(config["hidden_size"])),
          feed_forward_(size(config["intermediate_size"])),
          heads_(size(config["num_attention_heads"])),
          vocabulary_(size(config["vocab_size"])),
          context_(size_or(config["max_position_embeddings"], 512)),
          token_types_(size_or(config["type_vocab_size"], 2)),
          norm_epsilon_(positive_or(config["layer_norm_eps"], 1e-12F)) {
        if (width_ % heads_ != 0) config["num_attention_heads"].fail_invalid("a divisor of hidden_size");
    }

    [[nodiscard]] ImportedTokenizer tokenizer(const TokenizerFiles& files) const override {
        ImportedTokenizer imported{.metadata = describe_encoder_tokenizer(files.tokenizer, vocabulary_),
                                   .definition = define_tokenizer(files.tokenizer, vocabulary_)};
        imported.metadata["tokenizer.ggml.token_type_count"] = token_types_;
        if (!labels_.empty()) imported.definition.marks_pairs = marks_pairs(files.tokenizer);
        return imported;
    }

    [[nodiscard]] ImportPlan plan(StoredTensors stored, const Quantization& quantization,
                                  std::string_view origin) const override {
        stored = renamed(std::move(stored));
        // Only a classifier reads the pooler.
        if (labels_.empty())
            std::erase_if(stored, [](const auto& tensor) { return tensor.first.starts_with("pooler."); });

        Planner planner(std::move(stored), quantization, origin);
        const MatrixRole unquantized{.kind = Kind::unquantized};
        planner.linear("embeddings.word_embeddings", "token_embd",
                       {vocabulary_, width_, false, {.kind = Kind::output}});
        planner.linear("embeddings.position_embeddings", "position_embd",
                       {context_, width_, false, unquantized});
        planner.linear("embeddings.token_type_embeddings", "token_types",
                       {token_types_, width_, false, unquantized});
        planner.norm("embeddings.LayerNorm", "token_embd_norm", width_, /*has_bias=*/true);
        for (uint32_t layer = 0; layer < layers_; ++layer) plan_layer(planner, layer);
        if (!labels_.empty()) {
            planner.linear("pooler.dense", "cls", {width_, width_, true, unquantized});
            planner.linear("classifier", "cls.output", {labels_.size(), width_, true, unquantized});
        }
        return {.model = {.metadata = describe(), .tensors = std::move(planner).finish("BERT")}};
    }

private:
    void plan_layer(Planner& planner, uint32_t layer) const {
        const std::string from = fmt::format("encoder.layer.{}.", layer);
        const std::string to = fmt::format("blk.{}.", layer);
        const auto role = [&](Kind kind) { return MatrixRole{kind, layer, layers_}; };
        planner.linear(from + "attention.self.query", to + "attn_q", {width_, width_, true});
        planner.linear(from + "attention.self.key", to + "attn_k", {width_, width_, true});
        planner.linear(from + "attention.self.value", to + "attn_v",
                       {width_, width_, true, role(Kind::attention_value)});
        planner.linear(from + "attention.output.dense", to + "attn_output", {width_, width_, true});
        planner.norm(from + "attention.output.LayerNorm", to + "attn_output_norm", width_, /*has_bias=*/true);
        planner.linear(from + "intermediate.dense", to + "ffn_up", {feed_forward_, width_, true});
        planner.linear(from + "output.dense", to + "ffn_down",
                       {width_, feed_forward_, true, role(Kind::feed_forward_down)});
        planner.norm(from + "output.LayerNorm", to + "layer_output_norm", width_, /*has_bias=*/true);
    }

    [[nodiscard]] Metadata describe() const {
        Metadata metadata{{"general.architecture", std::string("bert")},
                          {"bert.block_count", layers_},
                          {"bert.context_length", context_},
                          {"bert.embedding_length", width_},
                          {"bert.feed_forward_length", feed_forward_},
                          {"bert.attention.head_count", heads_},
                          {"bert.attention.layer_norm_epsilon", norm_epsilon_},
                          {"bert.attention.causal", false}};
        if (pooling_) metadata["bert.pooling_type"] = *pooling_;
        if (!labels_.empty()) metadata["bert.classifier.output_labels"] = labels_;
        return metadata;
    }

    std::vector<std::string> labels_;  ///< Of its classifier, if it has one.
    std::optional<uint32_t> pooling_;
    uint32_t layers_, width_, feed_forward_, heads_, vocabulary_, context_, token_types_;
    float norm_epsilon_;
};

}  // namespace

std::unique_ptr<Architecture> read_bert(const JsonField& config, const JsonField& pooling) {
    return std::make_unique<Bert>(config, pooling);
}

}  // namespace reprise::hub
