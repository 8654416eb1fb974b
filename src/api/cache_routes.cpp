#include <limits>
#include <nlohmann/json.hpp>

#include "api/history_json.h"
#include "api/routes.h"
#include "core/utf8.h"

namespace reprise::api {
namespace {

Json tier_json(uint64_t bytes, uint64_t budget) {
    constexpr uint64_t kUnlimited = std::numeric_limits<int64_t>::max();
    return {{"bytes", bytes}, {"budget", budget >= kUnlimited ? Json() : Json(budget)}};
}

Json branch_json(const cache::Branch& branch, const engine::Vocabulary& vocabulary) {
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
    const scheduler::Properties properties = backend.scheduler.properties();
    const cache::Outline outline = backend.scheduler.outline(request.tenant);
    const std::optional<double> pace = backend.history.pace(request.tenant, backend.model_name);
    Json tree = Json::array();
    for (const cache::Branch& branch : outline.branches)
        tree.push_back(branch_json(branch, backend.model.vocabulary()));
    Json reply = {{"object", "cache"},
                  {"ram", tier_json(outline.bytes, properties.ram_budget)},
                  {"disk", tier_json(backend.scheduler.usage().disk_bytes, properties.disk_budget)},
                  {"tree", std::move(tree)},
                  {"read_ms_per_token", pace ? Json(*pace) : Json()}};
    reply.update(history_json(backend.history, request.tenant));
    return {.json = to_text(reply), .headers = {{"Cache-Control", "no-store"}}};
}

}  // namespace reprise::api
