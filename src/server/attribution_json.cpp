#include "server/attribution_json.h"

#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "documents/search/boundaries.h"

namespace reprise::server {
namespace {

Json excerpt_json(const app::Excerpt& excerpt) {
    const app::Source& source = *excerpt.source;
    const size_t start = code_point_at(source.text, excerpt.range.begin);
    Json json = {{"document", id_or_name(source)},
                 {"name", source.name},
                 {"start", start},
                 {"end", start + documents::count_code_points(excerpt.text())}};
    if (const std::optional<size_t> page = excerpt.page()) json["page"] = *page;
    return json;
}

const char* extent_of(const app::Grounding::Reading& reading) {
    if (reading.is_passage) return "passage";
    return reading.excerpt.text().size() == reading.excerpt.source->text.size() ? "document" : "section";
}

}  // namespace

void add_search(Json& reply, const Attribution& attribution) {
    if (!attribution.search) return;
    constexpr std::array kMethods{"none", "document", "composed", "passages"};
    const app::Grounding& search = *attribution.search;
    Json sources = Json::array();
    for (const app::Grounding::Reading& reading : search.readings) {
        sources.push_back(excerpt_json(reading.excerpt));
        sources.back()["read"] = extent_of(reading);
    }
    reply["search"] = {{"method", kMethods.at(std::to_underlying(search.method))},
                       {"sources", std::move(sources)},
                       {"usage",
                        {{"prompt_tokens", search.usage.prompt},
                         {"cached_tokens", search.usage.cached},
                         {"completion_tokens", search.usage.generated}}}};
}

Json citations_json(const Attribution& attribution, std::string_view answer) {
    Json list = Json::array();
    for (const auto& [quote, claim] : attribution.cite(answer)) {
        list.push_back(excerpt_json(quote));
        list.back().update({{"text", quote.text()},
                            {"answer_start", code_point_at(answer, claim.begin)},
                            {"answer_end", code_point_at(answer, claim.end)}});
    }
    return list;
}

const std::string& id_or_name(const app::Source& source) {
    return source.is_stored() ? source.info.id : source.name;
}

size_t code_point_at(std::string_view text, size_t offset) {
    return documents::count_code_points(text.substr(0, offset));
}

}  // namespace reprise::server
