#include "api/document_entry.h"

#include <nlohmann/json.hpp>

namespace reprise::api {

Json entry_json(const documents::Entry& entry, const std::optional<Standing>& standing) {
    Json json = {{"id", entry.id},
                 {"object", "document"},
                 {"bytes", entry.bytes},
                 {"tokens", nullptr},
                 {"hash", entry.hash},
                 {"for", entry.details.use},
                 {"cached", nullptr},
                 {"cached_tokens", nullptr},
                 {"cached_in", nullptr},
                 {"created_at", entry.created_at},
                 {"updated_at", entry.updated_at}};
    if (!standing) return json;
    Json tiers = Json::array();
    if (standing->is_in_ram) tiers.push_back("ram");
    if (standing->is_on_disk) tiers.push_back("disk");
    json.update({{"tokens", standing->tokens},
                 {"cached", standing->is_cached()},
                 {"cached_tokens", standing->cached_tokens},
                 {"cached_in", std::move(tiers)}});
    return json;
}

}  // namespace reprise::api
