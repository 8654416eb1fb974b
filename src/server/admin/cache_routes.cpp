#include <limits>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/utf8.h"
#include "server/admin/cache_json.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

Json tier_json(uint64_t bytes, uint64_t budget) {
    constexpr uint64_t kUnlimited = std::numeric_limits<int64_t>::max();
    return {{"bytes", bytes}, {"budget", budget >= kUnlimited ? Json() : Json(budget)}};
}

/// A failing disk must not hide the rest of the report.
uint64_t bytes_on_disk(const app::CacheService& cache, const std::string& tenant) try {
    return cache.disk_usage().tenants[tenant].bytes;
} catch (const Error& failure) {
    log::debug("the disk cache cannot be measured: {}", failure.what());
    return 0;
}

disk::WeightUsage weights_on_disk(const app::CacheService& cache) try {
    return cache.weight_usage();
} catch (const Error& failure) {
    log::debug("the packed weights cannot be measured: {}", failure.what());
    return {};
}

Json branch_json(const cache::Branch& branch, const model::Vocabulary& vocabulary) {
    std::string text = vocabulary.detokenize(branch.sample);
    text.resize(text.size() - utf8::unfinished_tail(text));
    return {{"parent", branch.parent ? Json(*branch.parent) : Json()},
            {"begin", branch.begin},
            {"end", branch.end},
            {"text", std::move(text)},
            {"documents", branch.documents},
            {"checkpoints", branch.checkpoints},
            {"pins", branch.pins},
            {"truncated", branch.is_truncated}};
}

/// What the cache holds in RAM for one model. With no model, all of it is empty.
Json model_cache_json(const app::LoadedModel* loaded, app::CacheService& cache, const std::string& tenant) {
    scheduler::EngineProperties properties{.disk_budget = scheduler::MemoryBudget::kUnlimited};
    cache::Outline outline;
    std::optional<double> prefill_ms_per_token;
    Json tree = Json::array();
    if (loaded != nullptr) {
        properties = loaded->scheduler.properties();
        outline = loaded->scheduler.outline(tenant);
        prefill_ms_per_token = cache.request_log().prefill_ms_per_token(tenant, loaded->name);
        for (const cache::Branch& branch : outline.branches)
            tree.push_back(branch_json(branch, loaded->model.vocabulary()));
    }
    return {{"object", "cache"},
            {"model", loaded == nullptr ? Json() : Json(loaded->name)},
            {"ram", tier_json(outline.bytes, properties.ram_budget)},
            {"disk", tier_json(bytes_on_disk(cache, tenant), properties.disk_budget)},
            {"weights", weights_json(weights_on_disk(cache))},
            {"tree", std::move(tree)},
            {"read_ms_per_token", prefill_ms_per_token ? Json(*prefill_ms_per_token) : Json()}};
}

}  // namespace

// A page asks for this every few seconds, which must not make one model displace another.
HttpResponse get_cache(RequestContext& context, const HttpRequest& request) {
    const app::LoadedModel* loaded = context.models.serves_many()
                                         ? context.model_if_loaded(request)
                                         : &context.model_for(request, app::Purpose::monitoring);
    Json reply = model_cache_json(loaded, context.cache, request.tenant);
    reply.update(request_log_json(context.cache.request_log(), request.tenant));
    return {.json = to_text(reply), .headers = {{"Cache-Control", "no-store"}}};
}

HttpResponse delete_cache(RequestContext& context, const HttpRequest& request) {
    // A single model may keep its cache in RAM while it sleeps.
    if (!context.models.serves_many()) context.model_for(request);
    for (const app::ModelLease& loaded : context.models.acquire_loaded())
        loaded->scheduler.clear_ram(request.tenant);
    context.cache.clear_folder(request.tenant);
    return {.json = to_text(cleared_json())};
}

HttpResponse post_cache_verify(RequestContext& context, const HttpRequest& request) {
    if (request.tenant != HttpRequest().tenant)
        throw Error(
            ErrorKind::unsupported,
            "this reads every tenant's records, so it is for the tenant `default`: run `reprise cache "
            "verify` on the server's store");
    return {.json = to_text(verify_json(context.cache.verify()))};
}

}  // namespace reprise::server
