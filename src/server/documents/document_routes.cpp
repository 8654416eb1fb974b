#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>

#include "base/utf8.h"
#include "documents/extract/text.h"
#include "app/document_prefixes.h"
#include "app/document_service.h"
#include "server/documents/document_json.h"
#include "server/http/errors.h"
#include "server/reply_parts.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

bool has_only_our_members(const Json& body) {
    constexpr std::array kOurs{"text", "for", "cache_prompt", "stream"};
    return std::ranges::count_if(kOurs, [&](const char* name) { return body.contains(name); }) ==
           std::ssize(body);
}

/// The body as the JSON form, or nothing if it is a file. A JSON file may have a member `text` too, and
/// `curl` names no useful type, so the members must tell.
std::optional<Json> json_form_of(const HttpRequest& request) {
    if (request.content_type == "application/json") {
        Json body = parse_body(request.body);
        const bool is_file = body.contains("text") && !has_only_our_members(body);
        return is_file ? std::nullopt : std::optional(std::move(body));
    }
    if (!request.content_type.empty() && request.content_type != "application/x-www-form-urlencoded")
        return std::nullopt;
    try {
        Json body = parse_body(request.body);
        const bool is_form = has_only_our_members(body) && Field(body)["text"].is_string();
        return is_form ? std::optional(std::move(body)) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

/// The field `file`, or else the only one that is a file.
const FormField& file_in(const HttpRequest& request) {
    if (request.form.contains("file")) return request.form.at("file");
    const auto fields = request.form | std::views::values;
    const auto is_file = [](const FormField& field) { return !field.filename.empty(); };
    if (std::ranges::count_if(fields, is_file) != 1)
        throw Error(ErrorKind::invalid, "`file` is missing from the multipart form: send one file");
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
            throw Error(ErrorKind::invalid, "`cache_prompt` must be true or false");
        upload.read_in = value == "true";
    }
    upload.details.source = request.parameter("source");
    if (!utf8::is_valid(upload.details.source)) throw Error(ErrorKind::invalid, "`source` must be UTF-8");
    if (const std::optional<Json> json = json_form_of(request)) {
        const Field body(*json);
        if (!body["text"]) body["text"].refuse("is missing: give it, or send a JSON file as text/plain");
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
        throw Error(ErrorKind::invalid, R"(`for` must be "chat" or "completion")");
    }
    return upload;
}

/// A change must be acknowledged even if the scheduler has stopped since.
Json current_entry_json(const documents::DocumentInfo& entry, const Backend& backend,
                        const std::string& tenant) try {
    return entry_json(entry, backend.prefixes.cache_statuses(backend, tenant, {&entry, 1}).front());
} catch (const Error&) {
    return entry_json(entry, std::nullopt);
}

HttpResponse entry_response(const Backend& backend, const std::string& tenant, const Uploaded& done) {
    Json reply = current_entry_json(done.entry, backend, tenant);
    if (done.reading) reply["timings"] = timings_json(*done.reading, done.prefix, backend.model.vocabulary());
    return {.json = to_text(reply), .headers = {{"ETag", etag_of(done.entry)}}};
}

using Prefill = std::function<Uploaded(const HttpRequest&, const OnProgress&)>;

/// Answers with the entry that `work` gives. A stream has events of progress before it.
HttpResponse answer_with_entry(const Backend& backend, const HttpRequest& request, bool streams,
                               Prefill work) {
    if (!streams) return entry_response(backend, request.tenant, work(request, {}));
    HttpRequest head{.tenant = request.tenant, .id = request.id, .headers = request.headers};
    return {.events = [&backend, head = std::move(head),
                       work = std::move(work)](const ResponseSink& sink) mutable {
        const auto send = [&](const std::string& data) { sink.write(fmt::format("data: {}\n\n", data)); };
        const auto on_progress = [&](const scheduler::PrefillProgress& progress) {
            send(to_text(
                {{"prompt_progress",
                  {{"total", progress.total}, {"cache", progress.cached}, {"processed", progress.done}}}}));
        };
        head.connected = sink.connected;
        try {
            send(entry_response(backend, head.tenant, work(head, on_progress)).json);
        } catch (const std::exception& failure) {
            send(error_response(failure).json);
        }
    }};
}

}  // namespace

HttpResponse put_document(const Backend& backend, const HttpRequest& request) {
    Upload upload = read_upload(request);
    const bool streams = upload.streams;
    return answer_with_entry(
        backend, request, streams,
        [&backend, upload = std::move(upload)](const HttpRequest& head, const OnProgress& on_progress) {
            return store_document(backend, head, upload, on_progress);
        });
}

HttpResponse post_document(const Backend& backend, const HttpRequest& request) {
    const std::string_view action = request.parameter("action");
    if (action == "share")
        return entry_response(backend, request.tenant,
                              {.entry = backend.documents.share(request.tenant, request.id)});
    if (action != "prefill")
        throw Error(ErrorKind::invalid, "`action` must be prefill or share; PUT stores a document");
    const Json body = request.body.empty() ? Json::object() : parse_body(request.body);
    return answer_with_entry(backend, request, Field(body)["stream"].boolean_or(false),
                             std::bind_front(prefill_document, std::cref(backend)));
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
    const std::vector<documents::DocumentInfo> entries = backend.documents.list(request.tenant);
    const std::vector<CacheStatus> cache_statuses =
        backend.prefixes.cache_statuses(backend, request.tenant, entries);
    Json list = Json::array();
    for (const auto& [entry, cache_status] : std::views::zip(entries, cache_statuses))
        list.push_back(entry_json(entry, cache_status));
    return {.json = to_text({{"object", "list"}, {"data", std::move(list)}})};
}

HttpResponse delete_document(const Backend& backend, const HttpRequest& request) {
    remove_document(backend, request);
    return {.json = to_text({{"id", request.id}, {"object", "document"}, {"deleted", true}})};
}

}  // namespace reprise::server
