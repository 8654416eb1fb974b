#include "server/documents/document_json.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "documents/extract/text.h"
#include "server/documents/document_export.h"
#include "server/http/errors.h"
#include "server/reply_parts.h"

namespace reprise::server {
namespace {

Json null_if_empty(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

Json original_json(const documents::FileInfo& file) {
    if (file.hash.empty()) return nullptr;
    return {{"name", null_if_empty(file.name)},
            {"bytes", file.bytes},
            {"hash", file.hash},
            {"media_type", file.media_type},
            {"encoding", null_if_empty(file.encoding)},
            {"extractor", file.extractor}};
}

}  // namespace

Json document_json(const app::DocumentStatus& document) {
    const auto& [info, cache_status] = document;
    const documents::FileInfo& file = info.metadata.file;
    Json json = {{"id", info.id},
                 {"object", "document"},
                 {"bytes", info.bytes},
                 {"tokens", nullptr},
                 {"sections", nullptr},
                 {"hash", info.hash},
                 {"for", info.metadata.use},
                 {"source", null_if_empty(info.metadata.source)},
                 {"filename", null_if_empty(info.metadata.filename)},
                 {"original", original_json(file)},
                 {"pages", file.page_starts.empty() ? Json() : Json(file.page_starts.size())},
                 {"unread_pages", file.unread_pages},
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
                 {"sections", cache_status->sections},
                 {"cached", cache_status->is_cached},
                 {"cached_tokens", cache_status->cached_tokens},
                 {"cached_in", std::move(tiers)}});
    return json;
}

Json whole_document_json(app::DocumentService& documents, const app::LoadedModel* model,
                         const std::string& tenant, documents::Document document) {
    Json json = document_json(documents.status_of(model, tenant, document.info));
    if (!document.info.metadata.file.page_starts.empty()) json["page_starts"] = page_starts_json(document);
    json["text"] = std::move(document.text);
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

void require_valid_use(std::string_view use) {
    if (use != "chat" && use != "completion")
        throw Error(ErrorKind::invalid, R"(`for` must be "chat" or "completion")");
}

std::string_view encoding_of(const HttpRequest& request) {
    const auto field = request.form.find("encoding");
    const std::string_view name =
        field == request.form.end() ? request.parameter("encoding") : field->second.content;
    if (!name.empty()) documents::check_encoding(name);
    return name;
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
