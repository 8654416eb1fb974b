#include <nlohmann/json.hpp>

#include "server/http/json.h"
#include "server/reply_parts.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

/// The members from `model_alias` on are those that `llama-server`'s router fills in for its clients' sake.
Json router_props(const RequestContext& context, const HttpRequest& request) {
    return {{"role", "router"},
            {"max_instances", context.models.options().max_loaded},
            {"models_autoload", context.models.options().autoloads},
            {"build_info", build_name()},
            {"tenant", request.tenant},
            {"model_alias", "reprise"},
            {"model_path", "none"},
            {"default_generation_settings", {{"params", nullptr}, {"n_ctx", 0}}}};
}

/// A model that sleeps is not woken.
app::ModelStatus status_for(RequestContext& context, const HttpRequest& request) {
    const std::string_view name = request.parameter("model");
    std::optional<app::ModelListing> listing = context.models.find(name);
    if (!listing || !listing->status) {
        context.model_for(request, app::Purpose::monitoring);
        listing = context.models.require(name);
    }
    if (listing->status) return *listing->status;
    throw Error(ErrorKind::unavailable, "the model has just been replaced: ask again");
}

}  // namespace

HttpResponse get_health(RequestContext& /*context*/, const HttpRequest& /*request*/) {
    return {.json = R"({"status":"ok"})"};
}

HttpResponse get_props(RequestContext& context, const HttpRequest& request) {
    if (context.models.serves_many() && request.parameter("model").empty())
        return {.json = to_text(router_props(context, request))};
    const app::ModelStatus model = status_for(context, request);
    const scheduler::Request plain{.max_tokens = model.defaults.max_tokens,
                                   .sampling = model.defaults.sampling};
    JsonWriter writer;
    return {.json = writer.text({
                {"default_generation_settings",
                 {{"params", settings_json(plain, /*stream=*/false, model.end_tokens, writer)},
                  {"n_ctx", model.engine.context}}},
                {"total_slots", model.engine.slots},
                {"model_alias", model.name},
                {"model_path", model.path.string()},
                {"modalities", {{"vision", model.takes_images}, {"audio", false}}},
                {"media_marker", model.media_marker},
                {"endpoint_slots", context.features.slots},
                {"endpoint_props", false},
                {"endpoint_metrics", context.features.metrics},
                {"ui", context.features.page},
                {"webui", context.features.page},
                {"chat_template", model.chat_template},
                {"bos_token", model.bos_token},
                {"eos_token", model.eos_token},
                {"build_info", build_name()},
                {"is_sleeping", model.is_sleeping},
                {"tenant", request.tenant},
                {"engine", model.engine.engine},
                {"exact", model.engine.exact},
                {"prefix_grid", model.engine.prefix_grid},
                {"promise", model.engine.promise()},
                {"checkpoint_step", model.engine.checkpoint_step},
                {"memory",
                 {{"limit", model.engine.memory_limit},
                  {"state", model.engine.state_budget},
                  {"idle_state", model.engine.ram_budget},
                  {"limits_context", model.engine.is_context_limited_by_memory}}},
            })};
}

}  // namespace reprise::server
