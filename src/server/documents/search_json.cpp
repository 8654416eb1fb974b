#include "server/documents/search_json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "documents/search/boundaries.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

constexpr size_t kMaxQueryBytes = 64 * 1024UZ;
constexpr int64_t kMaxHits = 1000;
constexpr size_t kMaxSearchPatterns = 16'384;

Json hit_json(const documents::SearchHit& hit) {
    Json json{{"document", hit.document}, {"name", hit.name}, {"start", hit.start},
              {"end", hit.end},           {"text", hit.text}, {"score", hit.score}};
    if (hit.page) json["page"] = *hit.page;
    json["match"] = {{"start", hit.match_start}, {"end", hit.match_end}};
    return json;
}

}  // namespace

std::string read_search_query(const Field& field) {
    if (documents::without_margins(field.string()).empty())
        field.refuse("is empty: give the words to look for");
    if (field.string().size() > kMaxQueryBytes)
        field.refuse(fmt::format("is longer than {} bytes: search for a part of it", kMaxQueryBytes));
    return field.string();
}

Json search_json(app::SearchService& service, const std::string& tenant, const Field& body,
                 std::function<bool()> still_wanted) {
    app::SearchRequest request{.query = read_search_query(body["query"]),
                               .patterns = read_phrases(body["document"], kMaxSearchPatterns),
                               .still_wanted = std::move(still_wanted)};
    if (body["limit"]) request.limit = static_cast<size_t>(body["limit"].integer(1, kMaxHits));
    if (body["document"] && request.patterns.empty()) request.ids.emplace();  // An empty list names none.

    Json reply{{"object", "list"}, {"data", Json::array()}};
    for (const documents::SearchHit& hit : service.search(tenant, request))
        reply["data"].push_back(hit_json(hit));
    if (const std::optional<size_t> pending = service.pending_vectors(tenant))
        reply["pending_vectors"] = *pending;
    return reply;
}

}  // namespace reprise::server
