#include "hub/convert/hf_checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "hub/convert/tokenizer.h"
#include "hub/download/shared_file.h"

namespace reprise::hub {
namespace {

constexpr auto kConfig = "config.json";
constexpr auto kTokenizer = "tokenizer.json";
constexpr auto kTokenizerSettings = "tokenizer_config.json";
constexpr auto kSpecialTokens = "special_tokens_map.json";
constexpr auto kGeneration = "generation_config.json";
constexpr auto kChatTemplate = "chat_template.jinja";
constexpr auto kProcessorTemplate = "chat_template.json";
constexpr auto kPreprocessor = "preprocessor_config.json";
constexpr auto kProcessor = "processor_config.json";
constexpr auto kModules = "modules.json";
constexpr auto kWeights = "model.safetensors";
constexpr auto kIndex = "model.safetensors.index.json";

/// Null if `source` has no such file.
JsonField read_json(const ModelSource& source, const std::string& file) {
    if (!source.files.contains(file)) return {};
    return JsonField::read(source.fetch(file), fmt::format("{}/{}", source.name, file));
}

/// The pooling config of a sentence-transformers model, or "". Throws for a module that the import would
/// drop.
std::string pooling_file(const ModelSource& source) {
    std::string file;
    for (const JsonField& module : read_json(source, kModules).items()) {
        const std::string type = module["type"].text();
        if (type.ends_with(".Pooling")) {
            file = module["path"].text() + "/config.json";
        } else if (!type.ends_with(".Transformer") && !type.ends_with(".Normalize")) {
            module["type"].fail_unsupported("the modules Transformer, Pooling and Normalize");
        }
    }
    return file;
}

ImportedTokenizer read_tokenizer(const ModelSource& source, const Architecture& architecture) {
    if (!source.files.contains(kTokenizer)) {
        throw Error(ErrorKind::not_found,
                    fmt::format("{} has no {}, which the import needs: save the tokenizer "
                                "again with transformers, or use a GGUF of this model",
                                source.name, kTokenizer));
    }
    TokenizerFiles files{.config = read_json(source, kConfig),
                         .tokenizer = read_json(source, kTokenizer),
                         .settings = read_json(source, kTokenizerSettings),
                         .special_tokens = read_json(source, kSpecialTokens),
                         .generation = read_json(source, kGeneration)};
    if (source.files.contains(kChatTemplate)) {
        files.chat_template = read_text(source.fetch(kChatTemplate)).value_or("");
    } else if (architecture.has_projector()) {
        files.chat_template = read_json(source, kProcessorTemplate)["chat_template"].text_or("");
    }
    return architecture.tokenizer(files);
}

std::set<std::string> weight_files(const ModelSource& source) {
    if (source.files.contains(kWeights)) return {kWeights};
    std::set<std::string> shards;
    for (const auto& [tensor, shard] : read_json(source, kIndex)["weight_map"].fields())
        shards.insert(shard.text());
    return shards;
}

}  // namespace

HfCheckpoint::HfCheckpoint(ModelSource source) : source_(std::move(source)) {
    if (!source_.files.contains(kWeights) && !source_.files.contains(kIndex)) {
        throw Error(ErrorKind::not_found,
                    fmt::format("{} has no GGUF model and no {}: name a model in one of "
                                "these formats",
                                source_.name, kWeights));
    }
    files_.push_back(source_.fetch(kConfig));
    // Where another program fetched only the weights, an import would lack the chat template.
    if (source_.may_have_more) source_.fetch(kTokenizerSettings);
    architecture_ = read_architecture();
    const std::set<std::string> weights = weight_files(source_);
    // Reading a tokenizer takes a while, so do it early only where that may save a download.
    const auto is_here = [&](const std::string& file) {
        return std::filesystem::exists(source_.folder / file);
    };
    if (!std::ranges::all_of(weights, is_here)) read_tokenizer(source_, *architecture_);

    for (const char* file : {kTokenizer, kTokenizerSettings, kSpecialTokens, kGeneration, kChatTemplate}) {
        if (source_.files.contains(file)) files_.push_back(source_.fetch(file));
    }
    for (const std::string& file : weights) weights_.push_back(source_.fetch(file));
    files_.append_range(weights_);
}

std::unique_ptr<Architecture> HfCheckpoint::read_architecture() {
    const JsonField config = read_json(source_, kConfig);
    const std::string type = config["model_type"].text_or("");
    if (type == "idefics3" || type == "smolvlm") return read_idefics3(config, read_preprocessor());
    if (type != "bert") return read_llama(config);
    // Where another program fetched only what transformers needs, an import would lack the pooling.
    const bool may_pool = !std::ranges::contains(config["architectures"].items(),
                                                 "BertForSequenceClassification", &JsonField::text);
    if (source_.may_have_more && may_pool) source_.fetch(kModules);
    const std::string pooling = pooling_file(source_);
    if (!pooling.empty()) files_.push_back(source_.fetch(pooling));
    return read_bert(config, read_json(source_, pooling));
}

JsonField HfCheckpoint::read_preprocessor() {
    for (const char* file : {kProcessor, kProcessorTemplate}) {
        if (source_.files.contains(file)) files_.push_back(source_.fetch(file));
    }
    // Since version 5, transformers saves it inside the processor's config.
    if (JsonField nested = read_json(source_, kProcessor)["image_processor"]; !nested.is_null())
        return nested;
    files_.push_back(source_.fetch(kPreprocessor));
    return read_json(source_, kPreprocessor);
}

ImportedTokenizer HfCheckpoint::tokenizer() const {
    return read_tokenizer(source_, *architecture_);
}

ImportPlan HfCheckpoint::plan(const Quantization& quantization) const {
    StoredTensors tensors;
    for (const std::filesystem::path& file : weights_) {
        StoredTensors more = read_safetensors(file);
        tensors.merge(more);
        if (!more.empty()) {
            throw Error(ErrorKind::invalid,
                        fmt::format("{} has the tensor {} twice: its files do not belong together",
                                    source_.name, quote(more.begin()->first)));
        }
    }
    return architecture_->plan(std::move(tensors), quantization, source_.name);
}

}  // namespace reprise::hub
