#include "server/request_context.h"

#include "app/context_limit.h"

namespace reprise::server {
namespace {

std::optional<bool> autoload_of(const HttpRequest& request) {
    const std::string_view value = request.parameter("autoload");
    return value.empty() ? std::nullopt : std::optional(value == "true" || value == "1");
}

}  // namespace

const app::LoadedModel& RequestContext::model_for(const Field& body) {
    const Field name = body["model"];
    return model_named(name.is_string() ? name.string() : request_.parameter("model"));
}

const app::LoadedModel& RequestContext::model_for(const HttpRequest& request, app::Purpose purpose) {
    return model_named(request.parameter("model"), {.purpose = purpose});
}

const app::LoadedModel* RequestContext::optional_model(const HttpRequest& request) {
    // Looking on must not make the model wait its turn, and so be loaded again.
    const bool only_looks = models.serves_many() && !request.parameter("model").empty() && !may_load();
    return only_looks ? model_if_loaded(request) : model_to_prefill(request);
}

const app::LoadedModel* RequestContext::model_to_prefill(const HttpRequest& request, std::string_view name) {
    if (name.empty()) name = request.parameter("model");
    const bool has_model =
        !models.serves_many() ||
        (!name.empty() && (may_load() || models.require(name).state == app::ModelState::loaded));
    return has_model ? &model_named(name) : nullptr;
}

const app::LoadedModel* RequestContext::model_if_loaded(const HttpRequest& request) {
    const std::string_view name = request.parameter("model");
    const std::string wanted = name.empty() ? "" : models.require(name).entry->name;
    for (app::ModelLease& lease : models.acquire_loaded()) {
        if (wanted.empty() ? !lease->runtime.generates() : lease->name != wanted) continue;
        lease_ = std::move(lease);
        break;
    }
    return lease_.get();
}

bool RequestContext::may_load() const {
    return autoload_of(request_).value_or(models.options().autoloads);
}

const app::LoadedModel& RequestContext::model_named(std::string_view name, app::LeaseOptions options) {
    if (lease_) return *lease_;
    if (!options.autoloads) options.autoloads = autoload_of(request_);
    if (request_.connected) options.is_abandoned = [&] { return !request_.connected(); };
    lease_ = models.acquire(name, options);
    return *lease_;
}

HttpResponse handle(Handler& handler, const Services& services, const HttpRequest& request,
                    app::ModelLease lease) {
    // NOLINTNEXTLINE(misc-const-correctness): the handler changes it.
    RequestContext context(services, request, std::move(lease));
    try {
        HttpResponse response = handler(context, request);
        response.lease = context.lease();
        return response;
    } catch (const app::DocumentOverflow& overflow) {
        const app::LoadedModel& loaded = *context.lease();
        throw app::DocumentOverflow(app::with_advice(overflow, loaded.model, loaded.scheduler));
    } catch (const ContextOverflow& overflow) {
        // The code that finds an overflow knows the context's size, but not whether a larger one would work.
        if (!context.lease()) throw;
        throw app::with_advice(overflow, context.lease()->model, context.lease()->scheduler);
    }
}

}  // namespace reprise::server
