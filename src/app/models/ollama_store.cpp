#include "app/models/ollama_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <span>
#include <string_view>

#include "app/models/go_template.h"
#include "app/models/ollama_layouts.h"
#include "base/env_var.h"
#include "base/error.h"
#include "base/key.h"
#include "base/log.h"
#include "base/os/env.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "hub/download/shared_file.h"
#include "hub/json.h"
#include "model/gguf_summary.h"

namespace reprise::app {
namespace {

/// Ollama's parameters, and the flags with the same meaning. The others say how Ollama is to load a model.
constexpr auto kParameterFlags = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"temperature", "temp"},
    {"top_k", "top-k"},
    {"top_p", "top-p"},
    {"min_p", "min-p"},
    {"typical_p", "typical-p"},
    {"repeat_last_n", "repeat-last-n"},
    {"repeat_penalty", "repeat-penalty"},
    {"presence_penalty", "presence-penalty"},
    {"frequency_penalty", "frequency-penalty"},
    {"mirostat", "mirostat"},
    {"mirostat_tau", "mirostat-ent"},
    {"mirostat_eta", "mirostat-lr"},
    {"seed", "seed"},
    {"num_predict", "n-predict"},
    {"stop", "reverse-prompt"},
});

std::vector<std::filesystem::path> ollama_roots() {
    if (const std::optional<std::string> named = env_var({"OLLAMA_MODELS"})) return {*named};
    std::vector<std::filesystem::path> roots;
    if (const std::optional<std::string> home = env_var({"HOME"}))
        roots.emplace_back(*home + "/.ollama/models");
    roots.emplace_back("/usr/share/ollama/.ollama/models");
    return roots;
}

/// The files that lie `depth` levels down, less the hidden ones that file managers leave.
std::vector<std::filesystem::path> files_at_depth(const std::filesystem::path& path, int depth) try {
    if (depth == 0) return std::vector(std::filesystem::is_regular_file(path) ? 1 : 0, path);
    std::vector<std::filesystem::path> files;
    for (const std::filesystem::path& entry : Env::system().list(path)) {
        if (!entry.filename().native().starts_with('.')) files.append_range(files_at_depth(entry, depth - 1));
    }
    return files;
} catch (const std::runtime_error& failure) {
    log::debug("among Ollama's models: {}", failure.what());
    return {};
}

/// A manifest lies at HOST/NAMESPACE/MODEL/TAG. The name leaves out Ollama's own host and namespace.
std::string name_of_manifest(const std::filesystem::path& relative) {
    std::string name = fmt::format("{}:{}", relative.parent_path().string(), relative.filename().string());
    for (const std::string_view usual : {"registry.ollama.ai/library/", "registry.ollama.ai/"}) {
        if (name.starts_with(usual)) return name.substr(usual.size());
    }
    return name;
}

/// Reads one manifest and its layers.
class ManifestReader {
public:
    ManifestReader(std::filesystem::path root, std::string name) : root_(std::move(root)) {
        model_.name = std::move(name);
    }

    OllamaModel read(const std::filesystem::path& manifest) && {
        try {
            read_layers(hub::read_text(manifest).value_or(""));
            check_weights();
        } catch (const std::runtime_error& failure) {
            model_.problem = failure.what();
        }
        model_.modelfile = std::make_shared<const Modelfile>(std::move(modelfile_));
        return std::move(model_);
    }

private:
    [[noreturn]] static void refuse(const std::string& problem) {
        throw Error(ErrorKind::unsupported, problem);
    }

    void add_flag(std::string_view name, std::string value) {
        model_.flags.emplace_back(name, std::move(value));
    }

    [[nodiscard]] std::filesystem::path blob_of(const hub::JsonField& layer) const {
        constexpr std::string_view kScheme = "sha256:";
        const std::string digest = layer["digest"].text();
        if (!digest.starts_with(kScheme) || !from_hex<Key>(digest.substr(kScheme.size())))
            layer["digest"].fail_invalid("a SHA-256 digest");
        std::filesystem::path blob = root_ / "blobs" / ("sha256-" + digest.substr(kScheme.size()));
        const std::optional<FileStamp> stamp = Env::system().stat(blob);
        if (!stamp || stamp->bytes < layer["size"].count()) {
            refuse(fmt::format("its file {} is {}: run `ollama pull {}`", blob.string(),
                               stamp ? "cut short" : "missing", model_.name));
        }
        return blob;
    }

    [[nodiscard]] std::string text_of(const hub::JsonField& layer) const {
        return utf8::repair(hub::read_text(blob_of(layer)).value_or(""));
    }

    void read_layers(std::string_view text) {
        modelfile_.digest = to_hex(Hasher().bytes(std::as_bytes(std::span(text))).finish());
        const hub::JsonField manifest = hub::JsonField::parse(text, "Ollama's manifest");
        for (const hub::JsonField& layer : manifest["layers"].items()) read_layer(layer);
        if (!manifest["config"].is_null())
            config_ = hub::JsonField::parse(text_of(manifest["config"]), "Ollama's config");
    }

    void read_layer(const hub::JsonField& layer) {
        const std::string type = layer["mediaType"].text();
        const auto is = [&](std::string_view kind) {
            return type == fmt::format("application/vnd.ollama.image.{}", kind);
        };
        if (is("model")) {
            model_.file = blob_of(layer);
            add_flag("model", model_.file);
        } else if (is("projector")) {
            const std::filesystem::path projector = blob_of(layer);
            if (names_projector_type(*model::summarize_gguf(projector))) add_flag("mmproj", projector);
        } else if (is("adapter")) {
            add_flag("lora", blob_of(layer));
        } else if (is("template") || is("prompt")) {
            modelfile_.go_template = text_of(layer);
        } else if (is("system")) {
            modelfile_.system = text_of(layer);
        } else if (is("license")) {
            modelfile_.license += (modelfile_.license.empty() ? "" : "\n") + text_of(layer);
        } else if (is("params")) {
            read_parameters(hub::JsonField::parse(text_of(layer), "Ollama's layer of parameters"));
        } else if (is("messages")) {
            read_messages(hub::JsonField::parse(text_of(layer), "Ollama's layer of messages"));
        }
    }

    void read_parameters(const hub::JsonField& parameters) {
        for (const auto& [name, field] : parameters.fields()) {
            if (field.is_null()) continue;
            for (const hub::JsonField& value : field.is_array() ? field.items() : std::vector{field})
                read_parameter(name, value);
        }
    }

    void read_parameter(const std::string& name, const hub::JsonField& value) {
        modelfile_.parameters.emplace_back(name, value.json());
        const auto* known =
            std::ranges::find(kParameterFlags, name, [](const auto& pair) { return pair.first; });
        if (known == kParameterFlags.end() || (name == "num_predict" && value.number() < 0)) return;
        std::string text = value.is_text() ? value.text() : value.json();
        if (!text.empty()) add_flag(known->second, std::move(text));
    }

    void read_messages(const hub::JsonField& messages) {
        static constexpr std::array kRoles{chat::Role::system, chat::Role::user, chat::Role::assistant};
        for (const hub::JsonField& message : messages.items()) {
            const auto* role = std::ranges::find(kRoles, message["role"].text(), chat::name);
            if (role == kRoles.end()) message["role"].fail_invalid("system, user or assistant");
            modelfile_.messages.push_back(
                {.role = *role, .parts = {{.text = message["content"].text_or("")}}});
        }
    }

    void check_weights() {
        if (!config_["remote_host"].text_or("").empty())
            refuse("it runs in Ollama's cloud, and has no weights on this machine");
        if (model_.file.empty())
            refuse("Ollama has no GGUF file for it, and its other formats cannot be read");
        const std::shared_ptr<const model::GgufSummary> gguf = model::summarize_gguf(model_.file);
        if (gguf->architecture.empty())
            refuse(fmt::format("its file {} is no GGUF that llama.cpp can read", model_.file.string()));
        if (const std::string problem = layout_problem(*gguf); !problem.empty()) refuse(problem);
        if (lacks_llama3_pre_tokenizer(*gguf)) add_flag("override-kv", "tokenizer.ggml.pre=str:llama-bpe");
        if (gguf->generates && gguf->text("tokenizer.chat_template").empty()) translate_template();
    }

    void translate_template() {
        constexpr std::string_view kAdvice = "get a GGUF of this model from Hugging Face, which has one";
        if (!config_["renderer"].text_or("").empty())
            refuse(fmt::format("it has no chat template, as code in Ollama makes its prompts: {}", kAdvice));
        try {
            // Without a template, Ollama takes it for a base model.
            const std::string& source = modelfile_.go_template;
            add_flag("chat-template", jinja_from_go_template(source.empty() ? "{{ .Prompt }}" : source));
        } catch (const Error& failure) {
            refuse(fmt::format("it has no Jinja chat template, and in Ollama's, {}: {}", failure.what(),
                               kAdvice));
        }
    }

    std::filesystem::path root_;
    OllamaModel model_;
    Modelfile modelfile_;
    hub::JsonField config_;
};

}  // namespace

std::vector<OllamaModel> find_ollama_models() {
    constexpr int kManifestDepth = 4;
    std::map<std::string, OllamaModel> models;
    for (const std::filesystem::path& root : ollama_roots()) {
        const std::filesystem::path folder = root / "manifests";
        for (const std::filesystem::path& manifest : files_at_depth(folder, kManifestDepth)) {
            const std::string name = name_of_manifest(manifest.lexically_relative(folder));
            if (!models.contains(name)) models.emplace(name, ManifestReader(root, name).read(manifest));
        }
    }
    return {std::from_range, models | std::views::values | std::views::as_rvalue};
}

}  // namespace reprise::app
