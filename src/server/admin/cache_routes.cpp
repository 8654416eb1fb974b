#include <limits>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/utf8.h"
#include "cache/disk/maintenance.h"
#include "server/admin/findings_json.h"
#include "server/admin/cache_json.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

Json tier_json(uint64_t bytes, uint64_t budget) {
    constexpr uint64_t kUnlimited = std::numeric_limits<int64_t>::max();
    return {{"bytes", bytes}, {"budget", budget >= kUnlimited ? Json() : Json(budget)}};
}

/// A failing disk must not hide the rest of the report.
uint64_t bytes_on_disk(const Backend& backend, const std::string& tenant) try {
    return disk::usage(backend.cache_folder).tenants[tenant].bytes;
} catch (const Error& failure) {
    log::debug("the disk cache cannot be measured: {}", failure.what());
    return 0;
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

}  // namespace

HttpResponse get_cache(const Backend& backend, const HttpRequest& request) {
    const scheduler::EngineProperties properties = backend.scheduler.properties();
    const cache::Outline outline = backend.scheduler.outline(request.tenant);
    const std::optional<double> pace = backend.request_log.pace(request.tenant, backend.model_name);
    Json tree = Json::array();
    for (const cache::Branch& branch : outline.branches)
        tree.push_back(branch_json(branch, backend.model.vocabulary()));
    Json reply = {{"object", "cache"},
                  {"ram", tier_json(outline.bytes, properties.ram_budget)},
                  {"disk", tier_json(bytes_on_disk(backend, request.tenant), properties.disk_budget)},
                  {"tree", std::move(tree)},
                  {"read_ms_per_token", pace ? Json(*pace) : Json()}};
    reply.update(request_log_json(backend.request_log, request.tenant));
    return {.json = to_text(reply), .headers = {{"Cache-Control", "no-store"}}};
}

HttpResponse delete_cache(const Backend& backend, const HttpRequest& request) {
    backend.scheduler.clear_ram(request.tenant);
    backend.request_log.clear(request.tenant);
    disk::clear(backend.cache_folder, request.tenant);
    return {.json = to_text({{"object", "cache"}, {"cleared", true}})};
}

HttpResponse post_cache_verify(const Backend& backend, const HttpRequest& request) {
    if (request.tenant != HttpRequest().tenant)
        throw Error(
            ErrorKind::unsupported,
            "this reads every tenant's records, so it is for the tenant `default`: run `reprise cache "
            "verify` on the server's store");
    return {.json = to_text(findings_json(disk::verify(backend.cache_folder)))};
}

}  // namespace reprise::server
