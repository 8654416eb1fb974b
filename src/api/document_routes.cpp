#include <algorithm>
#include <format>
#include <nlohmann/json.hpp>
#include <ranges>

#include "api/document_entry.h"
#include "api/document_prefixes.h"
#include "api/document_store.h"
#include "api/errors.h"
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
    if (request.query.contains("cache_prompt")) {
        const std::string_view value = request.parameter("cache_prompt");
        if (value != "true" && value != "false")
            throw Error(Fault::invalid, "`cache_prompt` must be true or false");
        upload.read_in = value == "true";
    }
    if (is_json_request(request)) {
        const Json json = parse_body(request.body);
        const Field body(json);
        upload.text = body["text"].string();
        if (upload.text.empty()) body["text"].refuse("is empty: give the document's text");
        if (body["for"]) use = body["for"].string();
        upload.read_in = body["cache_prompt"].boolean_or(upload.read_in);
        upload.streams = body["stream"].boolean_or(false);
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

Json current_entry_json(const documents::Entry& entry, const Backend& backend, const std::string& tenant) {
    return entry_json(entry, backend.prefixes.standings(backend, tenant, {&entry, 1}).front());
}

HttpResponse store_whole(const Backend& backend, const HttpRequest& request, const Upload& upload) {
    const auto [entry, prefix, reading] = store_document(backend, request, upload);
    Json reply = current_entry_json(entry, backend, request.tenant);
    if (reading) reply["timings"] = timings_json(*reading, prefix, backend.model.vocabulary());
    return {.json = to_text(reply), .headers = {{"ETag", etag_of(entry)}}};
}

/// Events of progress, and then one with what would have been the reply.
void store_streaming(const Backend& backend, HttpRequest request, Upload upload, const Sink& sink) {
    const auto send = [&](const std::string& data) { sink.write(std::format("data: {}\n\n", data)); };
    request.connected = sink.connected;
    upload.on_progress = [&](const scheduler::Progress& progress) {
        send(to_text(
            {{"prompt_progress",
              {{"total", progress.total}, {"cache", progress.cached}, {"processed", progress.done}}}}));
    };
    try {
        send(store_whole(backend, request, upload).json);
    } catch (const std::exception& failure) {
        send(error_response(failure).json);
    }
}

}  // namespace

HttpResponse put_document(const Backend& backend, const HttpRequest& request) {
    Upload upload = read_upload(request);
    if (!upload.streams) return store_whole(backend, request, upload);
    return {.events = [&backend, head = HttpRequest{.tenant = request.tenant, .headers = request.headers},
                       upload = std::move(upload)](const Sink& sink) mutable {
        store_streaming(backend, std::move(head), std::move(upload), sink);
    }};
}

HttpResponse get_document(const Backend& backend, const HttpRequest& request) {
    auto [entry, text] = backend.documents.get(request.tenant, request.id);
    if (names_version(request.header("if-none-match"), &entry))
        return {.status = 304, .headers = {{"ETag", etag_of(entry)}}};
    Json reply = current_entry_json(entry, backend, request.tenant);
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
