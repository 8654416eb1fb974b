#include "server/request_context.h"

#include "app/context_limit.h"

namespace reprise::server {

const app::LoadedModel& RequestContext::model_for(const Field& body) {
    const Field name = body["model"];
    return acquire(name.is_string() ? name.string() : std::string_view(), Purpose::work);
}

const app::LoadedModel& RequestContext::model_for(const HttpRequest& request, Purpose purpose) {
    return acquire(request.parameter("model"), purpose);
}

const app::LoadedModel& RequestContext::acquire(std::string_view name, Purpose purpose) {
    if (!lease_) lease_ = models.acquire(name, purpose);
    return *lease_;
}

HttpResponse handle(Handler& handler, const Services& services, const HttpRequest& request) {
    RequestContext context(services);  // NOLINT(misc-const-correctness): the handler changes it.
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
