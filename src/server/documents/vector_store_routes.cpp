#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "server/documents/search_json.h"
#include "server/documents/vector_store_json.h"
#include "server/fields/limits.h"
#include "server/openai/cursor_page.h"
#include "server/reply_parts.h"
#include "server/routes.h"

// OpenAI's vector stores. A search indexes what it needs, so each file is "completed" as soon as it is added.
namespace reprise::server {
namespace {

using documents::VectorStore;
using documents::VectorStoreFile;

constexpr size_t kMaxFilesAtOnce = 16'384;
constexpr size_t kMaxStoreQueries = 16;

documents::VectorStores& vector_stores_of(RequestContext& context) {
    return context.documents.store().vector_stores();
}

VectorStoreFile read_store_file(RequestContext& context, const HttpRequest& request, const Field& id,
                                const Field& attributes) {
    const documents::DocumentInfo info =
        context.documents.store().select(request.tenant, std::array{id.string()}).front();
    if (documents::is_glob(id.string()) && info.id != id.string())
        id.refuse("must be one file's id, and not a glob");
    return {.id = info.id,
            .attributes = read_attributes(attributes),
            .created_at = documents::unix_seconds(),
            .bytes = info.bytes};
}

/// Those of `file_ids`, which share the body's `attributes`, and those of `files`.
std::vector<VectorStoreFile> read_store_files(RequestContext& context, const HttpRequest& request,
                                              const Field& body) {
    std::vector<VectorStoreFile> files;
    if (body["file_ids"]) {
        for (const Field& id : at_most(kMaxFilesAtOnce, body["file_ids"]))
            files.push_back(read_store_file(context, request, id, body["attributes"]));
    }
    if (body["files"]) {
        for (const Field& file : at_most(kMaxFilesAtOnce, body["files"]))
            files.push_back(read_store_file(context, request, file["file_id"], file["attributes"]));
    }
    return files;
}

void add_store_files(RequestContext& context, const HttpRequest& request,
                     std::span<const VectorStoreFile> files) {
    vector_stores_of(context).activate(request.tenant, request.id);
    vector_stores_of(context).add_files(request.tenant, request.id, files);
}

HttpResponse describe_store(RequestContext& context, const HttpRequest& request, std::string_view id) {
    return {.json = to_text(vector_store_json(vector_stores_of(context).get(request.tenant, id)))};
}

HttpResponse describe_store_file(RequestContext& context, const HttpRequest& request, std::string_view id) {
    const VectorStoreFile file = vector_stores_of(context).file(request.tenant, request.id, id);
    return {.json = to_text(vector_store_file_json(file, request.id))};
}

HttpResponse describe_batch(RequestContext& context, const HttpRequest& request, const std::string& id) {
    documents::VectorStores& stores = vector_stores_of(context);
    const int64_t created_at = stores.batch_time(request.tenant, request.id, id);
    const auto count =
        std::ranges::count(stores.files(request.tenant, request.id), id, &VectorStoreFile::batch);
    return {.json = to_text({{"id", id},
                             {"object", "vector_store.files_batch"},
                             {"vector_store_id", request.id},
                             {"created_at", created_at},
                             {"status", "completed"},
                             {"file_counts", file_counts_json(static_cast<size_t>(count))}})};
}

Json text_content_json(std::string_view text) {
    return Json::array({Json{{"type", "text"}, {"text", text}}});
}

}  // namespace

HttpResponse post_vector_stores(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body.empty() ? "{}" : request.body);
    const Field body(json);
    documents::DocumentStore& documents = context.documents.store();
    const std::string_view action = request.parameter("action");
    if (action == "export")
        return {.json =
                    to_text({{"object", "list"}, {"data", export_vector_stores(documents, request.tenant)}})};
    if (action == "import") return {.json = to_text(import_vector_store(documents, request.tenant, body))};
    if (!action.empty()) throw Error(ErrorKind::invalid, "`action` must be export or import");

    const int64_t now = documents::unix_seconds();
    VectorStore store{.id = new_id("vs_"), .created_at = now, .last_active_at = now};
    read_vector_store_settings(body, store);
    vector_stores_of(context).put(request.tenant, store, read_store_files(context, request, body));
    return describe_store(context, request, store.id);
}

HttpResponse get_vector_stores(RequestContext& context, const HttpRequest& request) {
    return cursor_page(vector_stores_of(context).list(request.tenant), request, vector_store_json);
}

HttpResponse get_vector_store(RequestContext& context, const HttpRequest& request) {
    return describe_store(context, request, request.id);
}

HttpResponse post_vector_store(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    vector_stores_of(context).change(request.tenant, request.id, [&](VectorStore& store) {
        read_vector_store_settings(Field(json), store);
    });
    return describe_store(context, request, request.id);
}

HttpResponse delete_vector_store(RequestContext& context, const HttpRequest& request) {
    vector_stores_of(context).remove(request.tenant, request.id);
    return {.json = to_text({{"id", request.id}, {"object", "vector_store.deleted"}, {"deleted", true}})};
}

HttpResponse post_vector_store_search(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    app::VectorStoreQuery query = read_vector_store_query(body);
    query.stores = {request.id};
    query.still_wanted = request.connected;
    const Field texts = body["query"];
    for (const Field& text : texts.is_array() ? at_most(kMaxStoreQueries, texts) : std::vector{texts})
        query.queries.push_back(read_search_query(text));
    if (query.queries.empty()) texts.refuse("is empty: give the words to look for");

    Json data = Json::array();
    for (const auto& [hit, attributes] : context.search.search(request.tenant, query)) {
        data.push_back({{"file_id", hit.document},
                        {"filename", hit.name},
                        {"score", hit.score},
                        {"attributes", attributes_json(attributes)},
                        {"content", text_content_json(hit.text)}});
    }
    return {.json = to_text({{"object", "vector_store.search_results.page"},
                             {"search_query", query.queries},
                             {"data", std::move(data)},
                             {"has_more", false},
                             {"next_page", nullptr}})};
}

HttpResponse post_vector_store_files(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    const VectorStoreFile file = read_store_file(context, request, body["file_id"], body["attributes"]);
    add_store_files(context, request, {&file, 1});
    return describe_store_file(context, request, file.id);
}

/// Also lists the files of the batch `inner_id`.
HttpResponse get_vector_store_files(RequestContext& context, const HttpRequest& request) {
    std::vector<VectorStoreFile> files = vector_stores_of(context).files(request.tenant, request.id);
    if (const std::string& batch = request.inner_id; !batch.empty()) {
        vector_stores_of(context).batch_time(request.tenant, request.id, batch);  // Throws if it is unknown.
        std::erase_if(files, [&](const VectorStoreFile& file) { return file.batch != batch; });
    }
    if (const std::string_view status = request.parameter("filter"); !status.empty() && status != "completed")
        files.clear();
    return cursor_page(std::move(files), request,
                       [&](const VectorStoreFile& file) { return vector_store_file_json(file, request.id); });
}

HttpResponse get_vector_store_file(RequestContext& context, const HttpRequest& request) {
    return describe_store_file(context, request, request.inner_id);
}

HttpResponse post_vector_store_file(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    VectorStoreFile file = vector_stores_of(context).file(request.tenant, request.id, request.inner_id);
    file.attributes = read_attributes(Field(json)["attributes"]);
    add_store_files(context, request, {&file, 1});
    return describe_store_file(context, request, file.id);
}

HttpResponse delete_vector_store_file(RequestContext& context, const HttpRequest& request) {
    vector_stores_of(context).remove_file(request.tenant, request.id, request.inner_id);
    return {.json = to_text(
                {{"id", request.inner_id}, {"object", "vector_store.file.deleted"}, {"deleted", true}})};
}

HttpResponse get_vector_store_file_content(RequestContext& context, const HttpRequest& request) {
    const VectorStoreFile file = vector_stores_of(context).file(request.tenant, request.id, request.inner_id);
    return {.json = to_text(
                {{"object", "vector_store.file_content.page"},
                 {"data", text_content_json(context.documents.store().get(request.tenant, file.id).text)},
                 {"has_more", false},
                 {"next_page", nullptr}})};
}

HttpResponse post_file_batches(RequestContext& context, const HttpRequest& request) {
    const Json json = parse_body(request.body);
    const Field body(json);
    std::vector<VectorStoreFile> files = read_store_files(context, request, body);
    if (files.empty()) body["file_ids"].refuse("is missing or empty: give it, or `files`");
    const std::string id = new_id("vsfb_");
    for (VectorStoreFile& file : files) file.batch = id;
    add_store_files(context, request, files);
    return describe_batch(context, request, id);
}

HttpResponse get_file_batch(RequestContext& context, const HttpRequest& request) {
    return describe_batch(context, request, request.inner_id);
}

}  // namespace reprise::server
