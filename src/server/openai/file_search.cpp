#include "server/openai/file_search.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "server/attribution_json.h"
#include "server/documents/vector_store_json.h"
#include "server/openai/responses_options.h"
#include "server/reply_parts.h"

namespace reprise::server {

Json file_search_call(const FileSearch& search, const Field& body) {
    Json call = {{"id", new_id("fs_")},
                 {"type", "file_search_call"},
                 {"status", "completed"},
                 {"queries", Json::array({search.query})},
                 {"results", nullptr}};
    if (!includes(body, "file_search_call.results")) return call;
    call["results"] = Json::array();
    for (const app::FileHit& result : search.results) {
        call["results"].push_back({{"file_id", result.hit.document},
                                   {"filename", result.hit.name},
                                   {"score", result.hit.score},
                                   {"text", result.hit.text},
                                   {"attributes", attributes_json(result.attributes)}});
    }
    return call;
}

Json file_citations(std::span<const app::Citation> citations, std::string_view answer) {
    Json annotations = Json::array();
    for (const auto& [quote, claim] : citations) {
        Json annotation = {{"type", "file_citation"},
                           {"file_id", id_or_name(*quote.source)},
                           {"filename", quote.source->name},
                           {"index", code_point_at(answer, claim.end)}};
        if (!std::ranges::contains(annotations, annotation)) annotations.push_back(std::move(annotation));
    }
    return annotations;
}

}  // namespace reprise::server
