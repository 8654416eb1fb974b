// `/models`: the list, and the routes of `llama-server`'s router that change it.

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "server/llamacpp/model_access.h"
#include "server/llamacpp/model_events.h"
#include "server/llamacpp/model_json.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

using Phase = app::DownloadState::Phase;

/// Whether the query has this switch. These two do work, so they need the key that the list does not.
bool asks_for(const HttpRequest& request, std::string_view name) {
    const std::string_view value = request.parameter(name);
    if (value.empty() || value == "0" || value == "false") return false;
    if (request.access == Access::none)
        throw HttpError(401, fmt::format("Invalid API Key: `{}` needs one of this server's", name));
    return true;
}

/// The members that Anthropic's SDKs expect of a model, beside the others.
void add_anthropic_members(Json& model) {
    const std::chrono::sys_seconds created(std::chrono::seconds(model.at("created").get<int64_t>()));
    model.update({{"type", "model"},
                  {"display_name", model.at("id")},
                  {"created_at", fmt::format("{:%FT%TZ}", created)}});
}

bool is_from_anthropic_client(const HttpRequest& request) {
    return !request.header("anthropic-version").empty();
}

Json describe_models(RequestContext& context, const HttpRequest& request,
                     std::span<const app::ModelListing> listings) {
    std::optional<ModelDetails> details;
    if (asks_for(request, "details")) {
        details.emplace(context.downloads.store(),
                        request.access == Access::admin ? std::nullopt : std::optional(request.tenant));
    }
    Json data = Json::array();
    for (const app::ModelListing& listing : listings) {
        Json model = context.models.serves_many() ? routed_model_json(listing, request.is_trusted())
                                                  : model_json(listing);
        if (details) model.update(details->of(listing, request.is_trusted()));
        if (is_from_anthropic_client(request)) add_anthropic_members(model);
        data.push_back(std::move(model));
    }
    return data;
}

/// A single model in Ollama's form. `llama-server` too leaves most of it empty.
Json in_ollamas_form(const Json& model, const std::string& architecture) {
    const Json details = {{"parent_model", ""},     {"format", "gguf"},
                          {"family", architecture}, {"families", Json::array({architecture})},
                          {"parameter_size", ""},   {"quantization_level", ""}};
    return {{"name", model.at("id")},
            {"model", model.at("id")},
            {"modified_at", ""},
            {"size", ""},
            {"digest", ""},
            {"type", "model"},
            {"description", ""},
            {"tags", Json::array()},
            {"capabilities", model.at("capabilities")},
            {"parameters", ""},
            {"details", details}};
}

std::string named_model(const Field& body) {
    if (body["model"].is_blank()) body["model"].refuse("must name a model");
    return body["model"].string();
}

Error no_such_model(std::string_view name) {
    return {ErrorKind::not_found, fmt::format("there is no model {:?}: GET /v1/models lists them", name)};
}

HttpResponse succeeded() {
    return {.json = R"({"success":true})"};
}

}  // namespace

HttpResponse get_models(RequestContext& context, const HttpRequest& request) {
    if (context.models.serves_many() && asks_for(request, "reload")) context.downloads.rescan();
    if (asks_for(request, "details")) context.models.refresh();
    const std::vector<app::ModelListing> listings = context.models.list();
    Json data = describe_models(context, request, listings);
    Json reply = Json::object();
    if (!context.models.serves_many()) {
        const std::string architecture = listings.front().status.value_or(app::ModelStatus()).architecture;
        reply["models"] = Json::array({in_ollamas_form(data.front(), architecture)});
    } else if (!is_from_anthropic_client(request)) {
        for (const app::DownloadState& download : context.downloads.running()) {
            if (!context.models.find(download.name)) data.push_back(downloading_model_json(download));
        }
    }
    if (is_from_anthropic_client(request)) {
        reply.update({{"has_more", false},
                      {"first_id", data.empty() ? Json() : data.front().at("id")},
                      {"last_id", data.empty() ? Json() : data.back().at("id")}});
    }
    reply.update({{"object", "list"}, {"data", std::move(data)}});
    return {.json = to_text(reply)};
}

HttpResponse get_model(RequestContext& context, const HttpRequest& request) {
    const std::optional<app::ModelListing> listing = context.models.find(request.id);
    if (!listing) throw no_such_model(request.id);
    const Json model = describe_models(context, request, {&*listing, 1}).front();
    // A single model answers requests under any name, but this route asks what the list has.
    if (!context.models.serves_many() && !std::ranges::contains(model.at("aliases"), Json(request.id)))
        throw no_such_model(request.id);
    return {.json = to_text(model)};
}

HttpResponse post_models_load(RequestContext& context, const HttpRequest& request) {
    require_many_models(context);
    const Json body = parse_body(request.body);
    const std::string name = named_model(Field(body));
    const std::optional<app::ModelListing> listing = context.models.find(name);
    if (listing && listing->state != app::ModelState::unloaded)
        throw Error(ErrorKind::invalid, fmt::format("the model {:?} is already running", name));
    try {
        context.models.load(name);
    } catch (const app::UnknownModel&) {
        throw no_such_model(name);
    }
    return succeeded();
}

HttpResponse post_models_unload(RequestContext& context, const HttpRequest& request) {
    require_many_models(context);
    const Json body = parse_body(request.body);
    const std::string name = named_model(Field(body));
    if (std::ranges::contains(context.downloads.running(), name, &app::DownloadState::name)) {
        require_model_management(request);
        context.downloads.cancel(name);
        return succeeded();
    }
    if (context.models.require(name).state == app::ModelState::unloaded)
        throw Error(ErrorKind::invalid, fmt::format("the model {:?} is not running", name));
    context.models.unload(name);
    return succeeded();
}

HttpResponse post_models(RequestContext& context, const HttpRequest& request) {
    require_many_models(context);
    require_model_management(request);
    const Json body = parse_body(request.body);
    const std::string name = named_model(Field(body));
    if (Field(body)["stream"].boolean_or(false)) return stream_download(context.downloads.start(name));

    if (const auto listing = context.models.find(name); listing && listing->entry->name == name)
        throw Error(ErrorKind::invalid, fmt::format("the model {:?} already exists", name));
    // The first bytes show that the hub has the model, so a wrong name fails here and not in an event.
    const std::shared_ptr<const app::Download> download = context.downloads.start(name);
    app::DownloadState state;
    while (state.phase == Phase::running && state.files.empty() && request.connected())
        state = download->wait(std::chrono::milliseconds(20));
    if (state.failure) std::rethrow_exception(state.failure);
    return succeeded();
}

HttpResponse delete_models(RequestContext& context, const HttpRequest& request) {
    require_many_models(context);
    require_model_management(request);
    const std::string name(request.parameter("model"));
    if (name.empty()) throw Error(ErrorKind::invalid, "name the model to delete, as in /models?model=NAME");
    context.downloads.remove(name);
    return succeeded();
}

}  // namespace reprise::server
