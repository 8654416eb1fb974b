#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>

#include "app/document_service.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "documents/original.h"
#include "server/documents/document_export.h"
#include "server/documents/document_json.h"
#include "server/http/errors.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

bool has_only_our_members(const Json& body) {
    constexpr std::array kOurs{"text", "for", "cache_prompt", "stream", "model"};
    return std::ranges::count_if(kOurs, [&](const char* name) { return body.contains(name); }) ==
           std::ssize(body);
}

/// Parses the body as `{"text": ...}`, or returns nothing if the body is itself the file. A JSON file may
/// have a member `text` too, and `curl` sends no useful content type, so the set of members decides.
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

struct Upload : app::DocumentUpload {
    bool streams = false;  ///< Whether the client wants events of progress.
    std::string model;     ///< As the body names it.
};

Upload read_upload(const HttpRequest& request) {
    documents::require_valid_id(request.id);
    Upload upload{{.document = {.info = {.id = request.id}}, .precondition = precondition_of(request)}};
    documents::Document& document = upload.document;
    std::string& use = document.info.metadata.use;
    if (request.query.contains("for")) use = request.parameter("for");
    if (request.query.contains("cache_prompt")) {
        const std::string_view value = request.parameter("cache_prompt");
        if (value != "true" && value != "false")
            throw Error(ErrorKind::invalid, "`cache_prompt` must be true or false");
        upload.prefills = value == "true";
    }
    document.info.metadata.source = request.parameter("source");
    if (!utf8::is_valid(document.info.metadata.source))
        throw Error(ErrorKind::invalid, "`source` must be UTF-8");
    if (const std::optional<Json> json = json_form_of(request)) {
        const Field body(*json);
        if (!body["text"]) body["text"].refuse("is missing: give it, or send a JSON file as text/plain");
        document.text = body["text"].string();
        if (document.text.empty()) body["text"].refuse("is empty: give the document's text");
        if (body["for"]) use = body["for"].string();
        upload.prefills = body["cache_prompt"].boolean_or(upload.prefills);
        upload.streams = body["stream"].boolean_or(false);
        upload.model = body["model"].string_or("");
    } else if (request.content_type == "multipart/form-data") {
        const FormField& file = file_in(request);
        documents::read_original(document, file.content, "the file",
                                 {file.filename, file.content_type, encoding_of(request)});
        if (request.form.contains("for")) use = request.form.at("for").content;
    } else {
        documents::read_original(document, std::string(request.body), "the body",
                                 {request.id, request.header("content-type"), encoding_of(request)});
    }
    require_valid_use(use);
    return upload;
}

documents::DocumentRange read_range(const HttpRequest& request) {
    documents::DocumentRange range{.prefix = std::string(request.parameter("prefix")),
                                   .after = std::string(request.parameter("after"))};
    const auto [first, last] = request.query.equal_range("match");
    range.patterns.assign_range(std::ranges::subrange(first, last) | std::views::values);
    if (!request.query.contains("limit")) return range;
    const int64_t limit = parse_number<int64_t>(request.parameter("limit"), 10).value_or(0);
    if (limit < 1) throw Error(ErrorKind::invalid, "`limit` must be an integer of at least 1");
    range.limit = std::min<int64_t>(limit, std::numeric_limits<int32_t>::max());
    return range;
}

using Prefill = std::function<app::PrefillResult(const app::GenerationObserver&)>;

/// Runs `prefill`, and answers with the document. A stream has events of progress before that.
HttpResponse respond_after(Prefill prefill, bool streams, RequestContext& context,
                           const HttpRequest& request) {
    auto respond = [&documents = context.documents, loaded = context.lease().get(), tenant = request.tenant,
                    prefill = std::move(prefill)](const app::GenerationObserver& observer) {
        const app::PrefillResult result = prefill(observer);
        return HttpResponse{.json = to_text(prefilled_json(documents, loaded, tenant, result)),
                            .headers = {{"ETag", etag_of(result.info)}}};
    };
    if (!streams) return respond({.still_wanted = request.connected});
    return {.events = [respond = std::move(respond)](const ResponseSink& sink) {
        const auto send = [&](const std::string& data) { sink.write(fmt::format("data: {}\n\n", data)); };
        const auto on_progress = [&](const scheduler::PrefillProgress& progress) {
            send(to_text(
                {{"prompt_progress",
                  {{"total", progress.total}, {"cache", progress.cached}, {"processed", progress.done}}}}));
        };
        try {
            send(respond({.still_wanted = sink.connected, .on_progress = on_progress}).json);
        } catch (const std::exception& failure) {
            send(error_response(failure).json);
        }
    }};
}

HttpResponse import_document(RequestContext& context, const HttpRequest& request) {
    app::DocumentUpload upload{.prefills = false, .precondition = precondition_of(request)};
    {
        const Json body = parse_body(request.body);
        upload.document = read_export(Field(body));
    }
    documents::require_valid_id(request.id);
    upload.document.info.id = request.id;
    return respond_after(
        std::bind_front(&app::DocumentService::put, &context.documents, context.model_to_prefill(request),
                        request.tenant, std::move(upload)),
        /*streams=*/false, context, request);
}

}  // namespace

HttpResponse put_document(RequestContext& context, const HttpRequest& request) {
    Upload upload = read_upload(request);
    const bool streams = upload.streams;
    const app::LoadedModel* loaded = context.model_to_prefill(request, upload.model);
    return respond_after(std::bind_front(&app::DocumentService::put, &context.documents, loaded,
                                         request.tenant, std::move(upload)),
                         streams, context, request);
}

HttpResponse post_document(RequestContext& context, const HttpRequest& request) {
    const std::string_view action = request.parameter("action");
    if (action == "import") return import_document(context, request);
    if (action != "prefill" && action != "share")
        throw Error(ErrorKind::invalid, "`action` must be prefill, share or import; PUT stores a document");
    const std::string id = context.documents.store().spelling_of(request.tenant, request.id);
    if (action == "share") {
        const app::LoadedModel* loaded = context.optional_model(request);
        const documents::DocumentInfo info = context.documents.store().share(request.tenant, id);
        return {.json = to_text(document_json(context.documents.status_of(loaded, request.tenant, info))),
                .headers = {{"ETag", etag_of(info)}}};
    }
    const Json body = request.body.empty() ? Json::object() : parse_body(request.body);
    const app::LoadedModel& loaded = context.model_for(Field(body));
    return respond_after(std::bind_front(&app::DocumentService::prefill, &context.documents,
                                         std::cref(loaded), request.tenant, id),
                         Field(body)["stream"].boolean_or(false), context, request);
}

HttpResponse get_document(RequestContext& context, const HttpRequest& request) {
    documents::DocumentStore& store = context.documents.store();
    if (request.parameter("action") == "export") {
        return {.json = to_text(export_json(
                    store.get_with_original(request.tenant, store.spelling_of(request.tenant, request.id))))};
    }
    documents::Document document = store.lookup(request.tenant, request.id);
    HttpResponse response{.status = 304, .headers = {{"ETag", etag_of(document.info)}}};
    if (names_version(request.header("if-none-match"), &document.info)) return response;
    response.status = 200;
    response.json = to_text(whole_document_json(context.documents, context.optional_model(request),
                                                request.tenant, std::move(document)));
    return response;
}

HttpResponse get_documents(RequestContext& context, const HttpRequest& request) {
    const documents::DocumentRange range = read_range(request);
    const app::DocumentPage page =
        context.documents.list(context.optional_model(request), request.tenant, range);
    return {.json = to_text(documents_json(page, range))};
}

HttpResponse post_documents(RequestContext& context, const HttpRequest& request) {
    if (request.parameter("action") != "plan")
        throw Error(ErrorKind::invalid, "`action` must be plan; PUT /v1/documents/ID stores a document");
    const Json json = parse_body(request.body);
    const Field body(json);
    if (!body["ids"]) body["ids"].refuse("is missing: give the ids of the documents to prefill");
    const app::PrefillPlan plan =
        context.documents.plan(context.model_for(body), request.tenant, body["ids"].strings(),
                               body["evict"].boolean_or(false), {.still_wanted = request.connected});
    return {.json = to_text(plan_json(plan))};
}

HttpResponse delete_document(RequestContext& context, const HttpRequest& request) {
    const std::string id = context.documents.store().spelling_of(request.tenant, request.id);
    context.documents.remove(context.optional_model(request), request.tenant, id, precondition_of(request));
    return {.json = to_text(deleted_json(id))};
}

}  // namespace reprise::server
