#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "api/document_prefixes.h"
#include "api/document_store.h"
#include "api/reply_parts.h"
#include "api/routes.h"
#include "documents/text.h"

namespace reprise::api {
namespace {

/// `curl -d` calls every body a form, so then the body itself must tell a request from a file.
bool is_json_request(const HttpRequest& request) {
    if (request.content_type == "application/json") return true;
    if (!request.content_type.empty() && request.content_type != "application/x-www-form-urlencoded")
        return false;
    try {
        return parse_body(request.body).contains("text");
    } catch (const Error&) {
        return false;
    }
}

/// The field `file`, or else the only one that is a file.
const FormField& file_in(const HttpRequest& request) {
    if (request.form.contains("file")) return request.form.at("file");
    const auto fields = request.form | std::views::values;
    const auto is_file = [](const FormField& field) { return !field.filename.empty(); };
    if (std::ranges::count_if(fields, is_file) != 1)
        throw Error(Fault::invalid, "`file` is missing from the multipart form: send one file");
    return *std::ranges::find_if(fields, is_file);
}

Upload read_upload(const HttpRequest& request) {
    documents::require_valid_id(request.id);
    Upload upload{.id = request.id};
    std::string& use = upload.details.use;
    if (request.query.contains("for")) use = request.parameter("for");
    if (is_json_request(request)) {
        const Json json = parse_body(request.body);
        const Field body(json);
        upload.text = body["text"].string();
        if (upload.text.empty()) body["text"].refuse("is empty: give the document's text");
        if (body["for"]) use = body["for"].string();
        upload.read_in = body["cache_prompt"].boolean_or(true);
    } else if (request.content_type == "multipart/form-data") {
        const FormField& file = file_in(request);
        upload.text = documents::decode_text(file.content, "the file", {.filename = file.filename});
        if (request.form.contains("for")) use = request.form.at("for").content;
    } else {
        upload.text = documents::decode_text(request.body, "the body", {request.id, request.content_type});
    }
    if (use != "chat" && use != "completion") {
        throw Error(Fault::invalid, R"(`for` must be "chat" or "completion")");
    }
    return upload;
}

Json entry_json(const documents::Entry& entry, const Standing& standing) {
    Json tiers = Json::array();
    if (standing.is_in_ram) tiers.push_back("ram");
    if (standing.is_on_disk) tiers.push_back("disk");
    return {{"id", entry.id},
            {"object", "document"},
            {"bytes", entry.bytes},
            {"tokens", standing.tokens},
            {"hash", entry.hash},
            {"for", entry.details.use},
            {"cached", standing.is_cached()},
            {"cached_tokens", standing.cached_tokens},
            {"cached_in", std::move(tiers)},
            {"created_at", entry.created_at},
            {"updated_at", entry.updated_at}};
}

Json entry_json(const documents::Entry& entry, const Backend& backend, const std::string& tenant) {
    return entry_json(entry, backend.prefixes.standings(backend, tenant, {&entry, 1}).front());
}

}  // namespace

HttpResponse put_document(const Backend& backend, const HttpRequest& request) {
    const auto [entry, prefix, reading] = store_document(backend, request, read_upload(request));
    Json reply = entry_json(entry, backend, request.tenant);
    if (reading) reply["timings"] = timings_json(*reading, prefix, backend.model.vocabulary());
    return {.json = to_text(reply), .headers = {{"ETag", etag_of(entry)}}};
}

HttpResponse get_document(const Backend& backend, const HttpRequest& request) {
    auto [entry, text] = backend.documents.get(request.tenant, request.id);
    if (names_version(request.header("if-none-match"), &entry))
        return {.status = 304, .headers = {{"ETag", etag_of(entry)}}};
    Json reply = entry_json(entry, backend, request.tenant);
    reply["text"] = std::move(text);
    return {.json = to_text(reply), .headers = {{"ETag", etag_of(entry)}}};
}

HttpResponse get_documents(const Backend& backend, const HttpRequest& request) {
    const std::vector<documents::Entry> entries = backend.documents.list(request.tenant);
    const std::vector<Standing> standings = backend.prefixes.standings(backend, request.tenant, entries);
    Json list = Json::array();
    for (const auto& [entry, standing] : std::views::zip(entries, standings))
        list.push_back(entry_json(entry, standing));
    return {.json = to_text({{"object", "list"}, {"data", std::move(list)}})};
}

HttpResponse delete_document(const Backend& backend, const HttpRequest& request) {
    remove_document(backend, request);
    return {.json = to_text({{"id", request.id}, {"object", "document"}, {"deleted", true}})};
}

}  // namespace reprise::api
