#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>

#include "app/document_service.h"
#include "base/http_client.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "documents/original.h"
#include "documents/search/vector_stores.h"
#include "server/documents/document_json.h"
#include "server/http/errors.h"
#include "server/reply_parts.h"
#include "server/routes.h"

// OpenAI's and Anthropic's Files APIs, over the documents.
namespace reprise::server {
namespace {

using documents::DocumentInfo;

bool is_anthropic(const HttpRequest& request) {
    return error_style_for(request) == ErrorStyle::anthropic;
}

std::string purpose_of(const DocumentInfo& entry) {
    return entry.metadata.purpose.empty() ? "user_data" : entry.metadata.purpose;
}

/// That of the download, with any parameters.
std::string content_type_of(const DocumentInfo& entry) {
    const std::string& type = entry.metadata.file.media_type;
    if (entry.has_original()) return type;
    return (type.empty() ? "text/plain" : type.substr(0, type.find(';'))) + "; charset=utf-8";
}

Json file_json(const DocumentInfo& entry, const HttpRequest& request) {
    const std::string& name = documents::shown_name(entry);
    const int64_t bytes = entry.has_original() ? entry.metadata.file.bytes : entry.bytes;
    const int64_t expiry = entry.metadata.expires_at;
    if (is_anthropic(request)) {
        const auto date = [](int64_t time) {
            return fmt::format("{:%FT%TZ}", std::chrono::sys_seconds(std::chrono::seconds(time)));
        };
        const std::string type = content_type_of(entry);
        return {{"id", entry.id},       {"type", "file"},
                {"filename", name},     {"mime_type", type.substr(0, type.find(';'))},
                {"size_bytes", bytes},  {"created_at", date(entry.created_at)},
                {"downloadable", true}, {"expires_at", expiry == 0 ? Json() : Json(date(expiry))}};
    }
    return {{"id", entry.id},        {"object", "file"},
            {"bytes", bytes},        {"created_at", entry.created_at},
            {"filename", name},      {"purpose", purpose_of(entry)},
            {"status", "processed"}, {"expires_at", expiry == 0 ? Json() : Json(expiry)}};
}

/// The seconds for which an upload is kept, in either API's spelling. Nothing if it is kept for good.
std::optional<int64_t> read_lifetime(const HttpRequest& request) {
    constexpr int64_t kMaxSeconds = std::chrono::seconds(std::chrono::years(100)).count();
    const auto anchor = request.form.find("expires_after[anchor]");
    if (anchor != request.form.end() && anchor->second.content != "created_at")
        throw Error(ErrorKind::invalid, R"(`expires_after[anchor]` must be "created_at")");
    for (const char* name : {"expires_after[seconds]", "expires_in_seconds"}) {
        const auto field = request.form.find(name);
        if (field == request.form.end()) continue;
        const int64_t seconds = parse_number<int64_t>(field->second.content, 10).value_or(0);
        if (seconds >= 1 && seconds <= kMaxSeconds) return seconds;
        throw Error(ErrorKind::invalid,
                    fmt::format("`{}` must be an integer from 1 to {}", name, kMaxSeconds));
    }
    const auto is_expiry = [](const auto& field) { return field.first.starts_with("expires_after"); };
    if (std::ranges::any_of(request.form, is_expiry))
        throw Error(ErrorKind::invalid, "`expires_after` needs the form field `expires_after[seconds]`");
    return std::nullopt;
}

/// Whether a listing's filters let a file through. No file here belongs to one of Anthropic's scopes.
bool is_listed(const DocumentInfo& entry, const HttpRequest& request) {
    const std::string_view purpose = request.parameter("purpose");
    const auto [first, last] = request.query.equal_range("ids[]");
    const auto ids = std::ranges::subrange(first, last) | std::views::values;
    return (purpose.empty() || purpose == purpose_of(entry)) && request.parameter("scope_id").empty() &&
           (ids.empty() || std::ranges::contains(ids, entry.id));
}

size_t read_limit(std::string_view text) {
    size_t limit = SIZE_MAX;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), limit);
    if (!text.empty() && (error != std::errc() || end != text.end() || limit == 0))
        throw Error(ErrorKind::invalid, "`limit` must be an integer of at least 1");
    return limit;
}

std::span<const DocumentInfo>::iterator find_cursor(std::span<const DocumentInfo> entries,
                                                    std::string_view id) {
    const auto found = std::ranges::find(entries, id, &DocumentInfo::id);
    if (found == entries.end())
        throw Error(ErrorKind::invalid, "the page's cursor names no file: list from the start");
    return found;
}

}  // namespace

HttpResponse post_file(RequestContext& context, const HttpRequest& request) {
    const auto file = request.form.find("file");
    if (file == request.form.end())
        throw Error(ErrorKind::invalid, "`file` is missing: send it in a multipart form");
    const auto purpose = request.form.find("purpose");
    const std::string name = utf8::repair(file->second.filename);
    app::DocumentUpload upload{.document = {.info = {.id = new_id(is_anthropic(request) ? "file_" : "file-"),
                                                     .metadata = {.filename = name}}},
                               .precondition = precondition_of(request)};
    if (purpose != request.form.end())
        upload.document.info.metadata.purpose = utf8::repair(purpose->second.content);
    const std::optional<int64_t> lifetime = read_lifetime(request);
    documents::read_original(upload.document, file->second.content, name.empty() ? "the file" : name,
                             {name, file->second.content_type, encoding_of(request)});
    if (lifetime) {
        DocumentInfo& info = upload.document.info;
        info.created_at = info.updated_at = documents::unix_seconds();
        info.metadata.source = documents::kUpload;
        info.metadata.expires_at = info.created_at + *lifetime;
    }
    const app::PrefillResult result = context.documents.put(context.model_to_prefill(request), request.tenant,
                                                            upload, {.still_wanted = request.connected});
    return {.json = to_text(file_json(result.info, request))};
}

HttpResponse get_files(RequestContext& context, const HttpRequest& request) {
    std::vector<DocumentInfo> entries = context.documents.store().list(request.tenant);
    std::erase_if(entries, [&](const DocumentInfo& entry) { return !is_listed(entry, request); });
    std::ranges::stable_sort(entries, {}, &DocumentInfo::created_at);
    if (request.parameter("order") != "asc") std::ranges::reverse(entries);

    std::span<const DocumentInfo> rest = entries;
    const std::string_view before = request.parameter("before_id");
    for (const char* name : {"after", "after_id", "page"}) {
        if (!request.parameter(name).empty())
            rest = {find_cursor(rest, request.parameter(name)) + 1, rest.end()};
    }
    if (!before.empty()) rest = {rest.begin(), find_cursor(rest, before)};
    const size_t count = std::min(rest.size(), read_limit(request.parameter("limit")));
    const std::span<const DocumentInfo> page = before.empty() ? rest.first(count) : rest.last(count);

    Json files = Json::array();
    for (const DocumentInfo& entry : page) files.push_back(file_json(entry, request));
    const bool has_more = count < rest.size();
    return {.json = to_text({{"object", "list"},
                             {"data", std::move(files)},
                             {"first_id", page.empty() ? Json() : Json(page.front().id)},
                             {"last_id", page.empty() ? Json() : Json(page.back().id)},
                             {"has_more", has_more},
                             {"next_page", has_more && before.empty() ? Json(page.back().id) : Json()}})};
}

HttpResponse get_file(RequestContext& context, const HttpRequest& request) {
    return {.json = to_text(
                file_json(context.documents.store().lookup(request.tenant, request.id).info, request))};
}

// An original may be a web page. A browser must save it, and not run it with this server's origin.
HttpResponse get_file_content(RequestContext& context, const HttpRequest& request) {
    documents::DocumentStore& store = context.documents.store();
    documents::Document document =
        store.get_with_original(request.tenant, store.spelling_of(request.tenant, request.id));
    const std::string& name = documents::shown_name(document.info);
    HttpResponse response{
        .content_type = content_type_of(document.info),
        .headers = {{"Content-Disposition",
                     "attachment; filename*=UTF-8''" + url_encode(name.substr(name.rfind('/') + 1), "-_.")},
                    {"Content-Security-Policy", "sandbox"},
                    {"X-Content-Type-Options", "nosniff"}}};
    response.json = documents::take_original(std::move(document));
    return response;
}

HttpResponse delete_file(RequestContext& context, const HttpRequest& request) {
    context.documents.remove(context.optional_model(request), request.tenant,
                             context.documents.store().spelling_of(request.tenant, request.id),
                             precondition_of(request));
    return {.json = to_text(is_anthropic(request)
                                ? Json{{"id", request.id}, {"type", "file_deleted"}}
                                : Json{{"id", request.id}, {"object", "file"}, {"deleted", true}})};
}

}  // namespace reprise::server
