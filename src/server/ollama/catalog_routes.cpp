#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>
#include <variant>

#include "app/models/model_facts.h"
#include "base/key.h"
#include "server/ollama/exchange.h"
#include "server/reply_parts.h"
#include "server/routes.h"

namespace reprise::server::ollama {
namespace {

using std::chrono::system_clock;

/// Clients choose their features by this number. It is the first of Ollama's that has all that is served
/// here.
constexpr const char* kVersion = "0.14.0";

/// Ollama's command shows a time that is decades away as "Forever".
constexpr std::chrono::years kNever{100};

constexpr std::array<std::string_view, 5> kSignsOfThinking{"<think>", "[THINK]", "enable_thinking",
                                                           "reasoning_content", "<|channel|>analysis"};

/// Clients add `:latest` to a name that has no tag before they look for it in a list. If that spelling is
/// another model's name, the model keeps its own.
std::string listed_name(const app::CatalogEntry& entry, const app::ModelManager& models) {
    const std::string name = fmt::format("{}{}{}", entry.source == app::ModelSource::cache ? "hf.co/" : "",
                                         entry.name, entry.name.contains(':') ? "" : ":latest");
    const std::optional<app::ModelListing> named = models.find(name);
    return named && named->entry->name == entry.name ? name : entry.name;
}

/// A model, as Ollama's replies describe it.
class Description {
public:
    Description(app::ModelListing listing, const app::ModelManager& models)
        : listing_(std::move(listing)), facts_(app::facts_of(listing_)), name_(listed_name(entry(), models)) {
        if (entry().options.defaults.modelfile) modelfile_ = *entry().options.defaults.modelfile;
    }

    /// Its item in /api/tags.
    [[nodiscard]] Json item() const {
        Json made = {{"name", name_}, {"model", name_}, {"size", file().file_bytes}, {"digest", digest()}};
        made.update(common());
        return made;
    }

    /// The reply of /api/show.
    [[nodiscard]] Json whole() const {
        Json made = {{"modelfile", modelfile_text()}, {"template", chat_template()}};
        const auto add = [&](const char* key, const std::string& text) {
            if (!text.empty()) made[key] = text;
        };
        add("system", modelfile_.system);
        add("license", modelfile_.license.empty() ? file().text("general.license") : modelfile_.license);
        add("parameters", parameter_lines(""));
        for (const chat::Message& message : modelfile_.messages)
            made["messages"].push_back(
                {{"role", chat::name(message.role)}, {"content", message.parts[0].text}});
        made["model_info"] = model_info();
        made.update(common());
        return made;
    }

private:
    [[nodiscard]] const app::CatalogEntry& entry() const { return *listing_.entry; }
    [[nodiscard]] const model::GgufSummary& file() const { return *facts_.file; }

    /// Of a model that is not Ollama's, it only tells one version of the file from another.
    [[nodiscard]] std::string digest() const {
        if (!modelfile_.digest.empty()) return modelfile_.digest;
        return to_hex(
            Hasher().text(entry().name).value(file().file_bytes).value(file().modified_at).finish());
    }

    /// What a request may use. Clients fit their prompts to it, so it may be less than the file says.
    [[nodiscard]] uint64_t context() const {
        if (listing_.status && facts_.generates) return listing_.status->engine.context;
        const uint64_t asked = entry().options.runtime.engine.context;
        return asked > 0 ? std::min(asked, file().trained_context) : file().trained_context;
    }

    [[nodiscard]] std::string chat_template() const {
        const std::string& given = entry().options.chat.source;
        return given.empty() ? file().text("tokenizer.chat_template") : given;
    }

    [[nodiscard]] Json capabilities() const {
        const std::string source = chat_template();
        const bool thinks =
            std::ranges::any_of(kSignsOfThinking, [&](auto sign) { return source.contains(sign); });
        const bool infills = modelfile_.go_template.contains(".Suffix") ||
                             file().metadata.contains("tokenizer.ggml.fim_pre_token_id") ||
                             file().metadata.contains("tokenizer.ggml.prefix_token_id");
        // A model whose template has no tools gets them in a generic format.
        const auto all =
            std::to_array<std::pair<const char*, bool>>({{"completion", facts_.generates},
                                                         {"tools", facts_.generates},
                                                         {"thinking", facts_.generates && thinks},
                                                         {"insert", facts_.generates && infills},
                                                         {"vision", facts_.takes_images},
                                                         {"embedding", facts_.embeds}});
        Json names = Json::array();
        for (const auto& [capability, is_present] : all) {
            if (is_present && entry().problem.empty()) names.push_back(capability);
        }
        return names;
    }

    [[nodiscard]] Json common() const {
        Json families = Json::array({file().architecture});
        if (facts_.takes_images) families.push_back("clip");  // By this, older clients know that it sees.
        const Json details = {
            {"parent_model", ""},
            {"format", "gguf"},
            {"family", file().architecture},
            {"families", std::move(families)},
            {"parameter_size", file().parameter_label()},
            {"quantization_level", file().quantization.empty() ? "unknown" : file().quantization},
            {"context_length", context()},
            {"embedding_length", file().embedding_size}};
        Json made = {{"modified_at", timestamp(system_clock::from_time_t(file().modified_at))},
                     {"details", details},
                     {"capabilities", capabilities()}};
        if (!entry().problem.empty()) made["problem"] = entry().problem;
        return made;
    }

    [[nodiscard]] Json model_info() const {
        Json info = {{"general.basename", entry().name}};
        for (const auto& [key, value] : file().metadata) {
            if (!key.starts_with("tokenizer.chat_template"))
                info[key] = std::visit([](const auto& scalar) { return Json(scalar); }, value);
        }
        info["general.architecture"] = file().architecture;
        info["general.parameter_count"] = file().parameter_count;
        info[file().architecture + ".context_length"] = context();
        return info;
    }

    /// `num_ctx` is left out, since it has no effect, and clients would take it for the context.
    [[nodiscard]] std::string parameter_lines(std::string_view start) const {
        std::string lines;
        for (const auto& [key, value] : modelfile_.parameters) {
            if (key != "num_ctx")
                lines += fmt::format("{}{}{} {}", lines.empty() ? "" : "\n", start, key, value);
        }
        return lines;
    }

    [[nodiscard]] std::string modelfile_text() const {
        std::string text = fmt::format("FROM {}\n", name_);
        if (!modelfile_.system.empty()) text += fmt::format("SYSTEM \"\"\"{}\"\"\"\n", modelfile_.system);
        return text + parameter_lines("PARAMETER ");
    }

    app::ModelListing listing_;
    app::ModelFacts facts_;
    std::string name_;
    app::Modelfile modelfile_;
};

}  // namespace

HttpResponse get_version(RequestContext& /*context*/, const HttpRequest& /*http*/) {
    return {.json = to_text({{"version", kVersion}, {"server", build_name()}})};
}

HttpResponse get_tags(RequestContext& context, const HttpRequest& /*http*/) {
    context.models.refresh();
    Json models = Json::array();
    for (app::ModelListing& listing : context.models.list())
        models.push_back(Description(std::move(listing), context.models).item());
    return {.json = to_text({{"models", std::move(models)}})};
}

HttpResponse get_ps(RequestContext& context, const HttpRequest& /*http*/) {
    Json models = Json::array();
    for (const app::ModelLease& loaded : context.models.acquire_loaded()) {
        const std::optional<app::ModelListing> listing = context.models.find(loaded->name);
        if (!listing) continue;
        const model::Model& model = loaded->model;
        const size_t gpu_layers = model.is_on_device() ? model.layers() - model.cpu_layers() : 0;
        Json item = Description(*listing, context.models).item();
        item.update({{"size", model.weight_bytes()},
                     {"size_vram", model.weight_bytes() * gpu_layers / model.layers()},
                     {"expires_at", timestamp(listing->expires_at.value_or(system_clock::now() + kNever))},
                     {"context_length", item["details"]["context_length"]}});
        models.push_back(std::move(item));
    }
    return {.json = to_text({{"models", std::move(models)}})};
}

HttpResponse post_show(RequestContext& context, const HttpRequest& http) {
    const Json json = parse_body(http.body);
    const std::string name = model_name_in(Field(json));
    if (!context.models.find(name)) context.models.refresh();
    return {.json = to_text(Description(context.models.require(name), context.models).whole())};
}

}  // namespace reprise::server::ollama
