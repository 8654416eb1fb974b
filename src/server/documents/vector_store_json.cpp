#include "server/documents/vector_store_json.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "server/documents/attribute_filter.h"
#include "server/fields/limits.h"

namespace reprise::server {
namespace {

constexpr size_t kMaxAttributes = 64;
constexpr int64_t kMaxFileHits = 50;
constexpr int64_t kMaxExpiryDays = 36'500;

/// Far beyond any clock, and far from an overflow when an expiry is added.
constexpr int64_t kLatestSecond = int64_t{1} << 40;

int64_t read_expiry_days(const Field& expiry) {
    if (expiry["anchor"].string() != "last_active_at") expiry["anchor"].refuse(R"(must be "last_active_at")");
    return expiry["days"].integer(1, kMaxExpiryDays);
}

}  // namespace

app::VectorStoreQuery read_vector_store_query(const Field& body) {
    app::VectorStoreQuery query;
    if (const Field limit = body["max_num_results"])
        query.limit = static_cast<size_t>(limit.integer(1, kMaxFileHits));
    if (const Field filter = body["filters"]) query.filter = read_attribute_filter(filter);
    if (const Field threshold = body["ranking_options"]["score_threshold"])
        query.min_score = threshold.number(0, 1);
    return query;
}

void read_vector_store_settings(const Field& body, documents::VectorStore& store) {
    // Here a null differs from an absent field: it clears the setting.
    for (const auto& [name, field] : body.members()) {
        if (name == "name") store.name = field ? read_phrase(field) : "";
        if (name == "description") store.description = field ? read_phrase(field) : "";
        if (name == "metadata") store.metadata = read_attributes(field);
        if (name == "expires_after") store.expiry_days = field ? read_expiry_days(field) : 0;
    }
}

documents::Attributes read_attributes(const Field& field) {
    if (!field) return "{}";
    const auto members = field.members();
    if (members.size() > kMaxAttributes) field.refuse(fmt::format("has more than {} keys", kMaxAttributes));
    for (const auto& [key, value] : members) {
        if (key.size() > kMaxPhraseBytes)
            field.refuse(fmt::format("has a key of over {} bytes", kMaxPhraseBytes));
        require_attribute_value(value);
    }
    return field.json();
}

Json attributes_json(const documents::Attributes& attributes) {
    return Json::parse(attributes);
}

Json file_counts_json(size_t count) {
    return {{"in_progress", 0}, {"completed", count}, {"failed", 0}, {"cancelled", 0}, {"total", count}};
}

Json vector_store_json(const documents::VectorStore& store) {
    const std::optional<int64_t> end = store.expires_at();
    return {{"id", store.id},
            {"object", "vector_store"},
            {"name", store.name},
            {"description", store.description},
            {"created_at", store.created_at},
            {"last_active_at", store.last_active_at},
            {"usage_bytes", store.bytes},
            {"metadata", attributes_json(store.metadata)},
            {"status", store.is_expired() ? "expired" : "completed"},
            {"file_counts", file_counts_json(static_cast<size_t>(store.file_count))},
            {"expires_after", end ? Json{{"anchor", "last_active_at"}, {"days", store.expiry_days}} : Json()},
            {"expires_at", end ? Json(*end) : Json()}};
}

Json vector_store_file_json(const documents::VectorStoreFile& file, std::string_view store) {
    return {{"id", file.id},
            {"object", "vector_store.file"},
            {"vector_store_id", store},
            {"created_at", file.created_at},
            {"usage_bytes", file.bytes},
            {"attributes", attributes_json(file.attributes)},
            {"status", "completed"},
            {"last_error", nullptr},
            {"chunking_strategy", {{"type", "other"}}}};
}

Json export_vector_stores(documents::DocumentStore& documents, const std::string& tenant) {
    Json all = Json::array();
    for (const documents::VectorStore& store : documents.vector_stores().list(tenant)) {
        Json& files = all.emplace_back(vector_store_json(store))["files"] = Json::array();
        for (const documents::VectorStoreFile& file : documents.vector_stores().files(tenant, store.id))
            files.push_back(vector_store_file_json(file, store.id));
    }
    return all;
}

Json import_vector_store(documents::DocumentStore& documents, const std::string& tenant,
                         const Field& exported) {
    documents::VectorStore store{.id = read_phrase(exported["id"]),
                                 .created_at = exported["created_at"].integer(0, kLatestSecond),
                                 .last_active_at = exported["last_active_at"].integer(0, kLatestSecond)};
    if (!store.id.starts_with("vs_") || store.id.contains('/'))
        exported["id"].refuse("is no vector store's id");
    read_vector_store_settings(exported, store);

    std::map<std::string, int64_t> sizes;
    for (const documents::DocumentInfo& info : documents.list(tenant)) sizes.emplace(info.id, info.bytes);
    std::vector<documents::VectorStoreFile> files;
    for (const Field& file : exported["files"].elements()) {
        const auto stored = sizes.find(file["id"].string());
        if (stored == sizes.end()) continue;
        files.push_back({.id = stored->first,
                         .attributes = read_attributes(file["attributes"]),
                         .created_at = file["created_at"].integer(0, kLatestSecond),
                         .bytes = stored->second});
    }
    documents.vector_stores().put(tenant, store, files);
    return vector_store_json(documents.vector_stores().get(tenant, store.id));
}

}  // namespace reprise::server
