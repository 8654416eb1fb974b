#include "server/llamacpp/model_json.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <nlohmann/json.hpp>
#include <utility>

namespace reprise::server {
namespace {

const char* state_name(app::ModelState state) {
    return std::array{"unloaded", "loading", "loaded", "sleeping"}.at(std::to_underlying(state));
}

const char* source_name(app::ModelSource source) {
    return std::array{"command_line", "preset", "models_dir", "cache", "ollama"}.at(
        std::to_underlying(source));
}

Json capabilities_json(const app::ModelFacts& facts) {
    Json capabilities = Json::array();
    if (facts.generates) capabilities.push_back("completion");
    if (facts.takes_images) capabilities.push_back("multimodal");
    if (facts.embeds) capabilities.push_back("embedding");
    if (facts.reranks) capabilities.push_back("rerank");
    return capabilities;
}

Json meta_json(const app::ModelStatus& model) {
    return {{"vocab_type", model.vocabulary_type}, {"n_vocab", model.vocabulary_size},
            {"n_ctx", model.engine.context},       {"n_ctx_train", model.trained_context},
            {"n_embd", model.embedding_size},      {"n_params", model.parameter_count},
            {"size", model.weight_bytes}};
}

/// What the list and the events both say of a model's state.
Json outcome_json(const app::ModelListing& listing, bool is_trusted) {
    Json outcome = Json::object();
    if (listing.progress) {
        outcome["progress"] = {
            {"stages", Json::array({"text_model"})}, {"current", "text_model"}, {"value", *listing.progress}};
    }
    const std::string& reason = listing.entry->problem.empty() ? listing.failure : listing.entry->problem;
    if (listing.state != app::ModelState::unloaded || reason.empty()) return outcome;
    // No process has exited, but this is what `llama-server`'s clients look at.
    outcome.update({{"failed", true}, {"exit_code", 1}});
    if (is_trusted) outcome["error"] = reason;
    return outcome;
}

}  // namespace

Json model_json(const app::ModelListing& listing) {
    const app::CatalogEntry& entry = *listing.entry;
    const app::ModelFacts facts = app::facts_of(listing);
    const std::string& name = listing.status ? listing.status->name : entry.name;
    const std::set<std::string>& aliases = entry.options.aliases;
    Json json = {{"id", name},
                 {"aliases", aliases.empty() ? Json::array({name}) : Json(aliases)},
                 {"tags", entry.options.tags},
                 {"status", {{"value", state_name(listing.state)}}},
                 {"object", "model"},
                 {"created", std::time(nullptr)},
                 {"owned_by", "reprise"},
                 {"capabilities", capabilities_json(facts)}};
    if (listing.status) json["meta"] = meta_json(*listing.status);
    return json;
}

Json routed_model_json(const app::ModelListing& listing, bool is_trusted) {
    const app::CatalogEntry& entry = *listing.entry;
    Json json = model_json(listing);
    json["aliases"] = entry.options.aliases;

    Json& status = json["status"];
    status["args"] = Json::array();
    if (is_trusted) {
        status["args"].push_back("reprise");
        for (const std::string& argument : entry.arguments) status["args"].push_back(argument);
        status["preset"] = entry.preset;
    }
    status.update(outcome_json(listing, is_trusted));
    if (listing.expires_at) status["expires_at"] = std::chrono::system_clock::to_time_t(*listing.expires_at);

    const Json inputs =
        app::facts_of(listing).takes_images ? Json::array({"text", "image"}) : Json::array({"text"});
    json["architecture"] = {{"input_modalities", inputs}, {"output_modalities", Json::array({"text"})}};
    json["source"] = source_name(entry.source);
    json["can_remove"] = entry.source == app::ModelSource::cache;
    return json;
}

Json downloading_model_json(const app::DownloadState& download) {
    const auto entry = std::make_shared<app::CatalogEntry>();
    entry->name = download.name;
    entry->source = app::ModelSource::cache;
    Json json = routed_model_json({.entry = entry}, /*is_trusted=*/false);
    json["status"].update({{"value", "downloading"}, {"progress", download_progress_json(download)}});
    return json;
}

Json status_event_json(const app::ModelListing& listing) {
    Json data = {{"status", state_name(listing.state)}};
    if (listing.state == app::ModelState::unloaded) data["exit_code"] = 0;
    if (listing.state == app::ModelState::loaded) data["info"] = model_json(listing);
    data.update(outcome_json(listing, /*is_trusted=*/false));
    return data;
}

Json download_progress_json(const app::DownloadState& download) {
    constexpr std::string_view kVerb = "Downloading ";
    Json progress = Json::object();
    for (const auto& [activity, done, total] : download.files) {
        const bool is_file = activity.starts_with(kVerb);
        progress[is_file ? activity.substr(kVerb.size()) : "import"] = {{"done", done}, {"total", total}};
    }
    return progress;
}

Json ModelDetails::of(const app::ModelListing& listing, bool is_trusted) const {
    const app::ModelFacts facts = app::facts_of(listing);
    const model::GgufSummary& file = *facts.file;
    const auto cached = std::ranges::find(cached_, facts.path, &hub::CachedModel::file);
    const app::DerivedData::Usage usage = derived_.usage_of(facts.path);
    Json json = {{"details",
                  {{"architecture", file.architecture},
                   {"parameters", file.parameter_count},
                   {"parameter_size", file.parameter_label()},
                   {"quantization", file.quantization},
                   {"context_length", file.trained_context},
                   {"embedding_length", file.embedding_size}}},
                 {"disk",
                  {{"files", cached == cached_.end() ? file.file_bytes : cached->download_bytes},
                   {"import", cached == cached_.end() ? 0 : cached->import_bytes},
                   {"weights", usage.weight_bytes},
                   {"state", usage.state_bytes}}}};
    if (is_trusted && !facts.path.empty()) json["path"] = facts.path.string();
    return json;
}

}  // namespace reprise::server
