#include "server/documents/document_json.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "server/http/errors.h"

namespace reprise::server {

Json entry_json(const documents::DocumentInfo& entry, const std::optional<CacheStatus>& cache_status) {
    Json json = {{"id", entry.id},
                 {"object", "document"},
                 {"bytes", entry.bytes},
                 {"tokens", nullptr},
                 {"hash", entry.hash},
                 {"for", entry.details.use},
                 {"source", entry.details.source.empty() ? Json() : Json(entry.details.source)},
                 {"shared", entry.is_shared ? Json(*entry.is_shared) : Json()},
                 {"cached", nullptr},
                 {"cached_tokens", nullptr},
                 {"cached_in", nullptr},
                 {"created_at", entry.created_at},
                 {"updated_at", entry.updated_at}};
    if (!cache_status) return json;
    Json tiers = Json::array();
    if (cache_status->is_in_ram) tiers.push_back("ram");
    if (cache_status->is_on_disk) tiers.push_back("disk");
    json.update({{"tokens", cache_status->tokens},
                 {"cached", cache_status->is_cached()},
                 {"cached_tokens", cache_status->cached_tokens},
                 {"cached_in", std::move(tiers)}});
    return json;
}

std::string etag_of(const documents::DocumentInfo& entry) {
    return fmt::format("\"{}\"", entry.hash);
}

// No other tag can hold a whole hash, and people also paste one without its quotes.
bool names_version(std::string_view tags, const documents::DocumentInfo* entry) {
    return entry != nullptr && (tags == "*" || tags.contains(entry->hash));
}

documents::Precondition condition_of(const HttpRequest& request) {
    return [&request](const documents::DocumentInfo* entry) {
        const std::string_view wanted = request.header("if-match");
        if (!wanted.empty() && !names_version(wanted, entry))
            throw HttpError(412, "the document is not the version that If-Match names: GET it for its ETag");
        if (names_version(request.header("if-none-match"), entry))
            throw HttpError(412, "the document exists in a version that If-None-Match rules out");
    };
}

}  // namespace reprise::server
