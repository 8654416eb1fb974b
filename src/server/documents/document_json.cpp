#include "server/documents/document_json.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "server/http/errors.h"
#include "server/reply_parts.h"

namespace reprise::server {

Json document_json(const app::DocumentStatus& document) {
    const auto& [info, cache_status] = document;
    Json json = {{"id", info.id},
                 {"object", "document"},
                 {"bytes", info.bytes},
                 {"tokens", nullptr},
                 {"hash", info.hash},
                 {"for", info.metadata.use},
                 {"source", info.metadata.source.empty() ? Json() : Json(info.metadata.source)},
                 {"shared", info.is_shared ? Json(*info.is_shared) : Json()},
                 {"cached", nullptr},
                 {"cached_tokens", nullptr},
                 {"cached_in", nullptr},
                 {"created_at", info.created_at},
                 {"updated_at", info.updated_at}};
    if (!cache_status) return json;
    Json tiers = Json::array();
    if (cache_status->is_in_ram) tiers.push_back("ram");
    if (cache_status->is_on_disk) tiers.push_back("disk");
    json.update({{"tokens", cache_status->tokens},
                 {"cached", cache_status->is_cached},
                 {"cached_tokens", cache_status->cached_tokens},
                 {"cached_in", std::move(tiers)}});
    return json;
}

Json documents_json(const app::DocumentPage& page, const documents::DocumentRange& range) {
    Json list = Json::array();
    for (const app::DocumentStatus& document : page.documents) list.push_back(document_json(document));
    Json json = {{"object", "list"}, {"data", std::move(list)}};
    if (!range.limit && range.after.empty()) return json;
    json["has_more"] = page.has_more;
    json["last_id"] = page.documents.empty() ? Json() : Json(page.documents.back().info.id);
    return json;
}

Json plan_json(const app::PrefillPlan& plan) {
    const auto ids_of = [](const std::vector<app::PlannedDocument>& documents) {
        Json ids = Json::array();
        for (const app::PlannedDocument& document : documents) ids.push_back(document.info.id);
        return ids;
    };
    return {{"object", "document.plan"},
            {"read", ids_of(plan.chosen)},
            {"tokens", plan.tokens},
            {"bytes", plan.bytes},
            {"seconds", plan.seconds ? Json(*plan.seconds) : Json()},
            {"unread", ids_of(plan.left_out)},
            {"unread_bytes", plan.left_out_bytes},
            {"cached_bytes", plan.cached_bytes},
            {"budget", plan.budget == app::budget_bytes(-1) ? Json() : Json(plan.budget)}};
}

Json deleted_json(const std::string& id) {
    return {{"id", id}, {"object", "document"}, {"deleted", true}};
}

Json prefilled_json(app::DocumentService& documents, const app::LoadedModel* model, const std::string& tenant,
                    const app::PrefillResult& result) {
    Json json = document_json(documents.status_of(model, tenant, result.info));
    if (model != nullptr && result.summary)
        json["timings"] = timings_json(*result.summary, result.prefix, model->model.vocabulary());
    return json;
}

std::string etag_of(const documents::DocumentInfo& info) {
    return fmt::format("\"{}\"", info.hash);
}

// A substring test is enough, since no other tag can contain a whole hash. It also accepts a tag without
// quotes.
bool names_version(std::string_view tags, const documents::DocumentInfo* info) {
    return info != nullptr && (tags == "*" || tags.contains(info->hash));
}

documents::Precondition precondition_of(const HttpRequest& request) {
    return [wanted = std::string(request.header("if-match")),
            unwanted = std::string(request.header("if-none-match"))](const documents::DocumentInfo* info) {
        if (!wanted.empty() && !names_version(wanted, info))
            throw HttpError(412, "the document is not the version that If-Match names: GET it for its ETag");
        if (names_version(unwanted, info))
            throw HttpError(412, "the document exists in a version that If-None-Match rules out");
    };
}

}  // namespace reprise::server
