#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "cli/client/client.h"
#include "cli/client/http_transport.h"
#include "cli/client/reply_reader.h"
#include "server/documents/document_export.h"

namespace reprise::cli {
namespace {

using server::Method;

class RemoteClient final : public Client {
public:
    RemoteClient(const std::string& url, const std::string& key, RemoteModel model)
        : transport_(url, key), model_(std::move(model)) {}

    Json list_documents(const documents::DocumentRange& range) override {
        ApiCall call{.path = kDocuments, .query = {{"prefix", range.prefix}, {"after", range.after}}};
        if (range.limit) call.query.emplace("limit", std::to_string(*range.limit));
        for (const std::string& pattern : range.patterns) call.query.emplace("match", pattern);
        return send(call);
    }

    Json get_document(const std::string& id) override { return send({.path = kDocuments, .id = id}); }

    documents::Document export_document(const std::string& id) override {
        const Json reply = send({.path = kDocuments, .id = id, .query = {{"action", "export"}}});
        return server::read_export(server::Field(reply));
    }

    void check_document(const std::string& id, const std::string& hash) override {
        send({.path = kDocuments, .id = id, .headers = {{"if-none-match", etag(hash)}}});
    }

    Json put_document(DocumentChange change) override {
        ApiCall call{.method = Method::post,
                     .path = kDocuments,
                     .id = change.document.info.id,
                     .body = server::to_text(server::export_json(change.document)),
                     .query = {{"action", "import"}}};
        if (change.old_hash) {
            call.headers.emplace("if-match", etag(*change.old_hash));
        } else {
            call.headers.emplace("if-none-match", "*");
        }
        return send(call);
    }

    Json plan_prefill(std::span<const std::string> ids, bool may_evict) override {
        return send({.method = Method::post,
                     .path = kDocuments,
                     .body = server::to_text({{"ids", ids}, {"evict", may_evict}}),
                     .query = {{"action", "plan"}}});
    }

    Json prefill_document(const std::string& id, const OnProgress& on_progress) override {
        const auto on_event = [&](const Json& event) {
            if (const auto progress = event.find("prompt_progress"); progress != event.end())
                on_progress(progress->at("processed"), progress->at("total"));
        };
        return send({.method = Method::post,
                     .path = kDocuments,
                     .id = id,
                     .body = R"({"stream": true})",
                     .query = {{"action", "prefill"}}},
                    on_event);
    }

    Json share_document(const std::string& id) override {
        return send({.method = Method::post,
                     .path = kDocuments,
                     .id = id,
                     .body = "{}",
                     .query = {{"action", "share"}}});
    }

    Json delete_document(const std::string& id, const std::optional<std::string>& hash) override {
        ApiCall call{.method = Method::remove, .path = kDocuments, .id = id};
        if (hash) call.headers.emplace("if-match", etag(*hash));
        return send(call);
    }

    Json search(const Json& request) override {
        return send({.method = Method::post, .path = "/v1/search", .body = server::to_text(request)});
    }

    void index_documents() override {}

    Json export_vector_stores() override {
        return send({.method = Method::post,
                     .path = kVectorStores,
                     .body = "{}",
                     .query = {{"action", "export"}}})
            .at("data");
    }

    void import_vector_store(const Json& store) override {
        send({.method = Method::post,
              .path = kVectorStores,
              .body = server::to_text(store),
              .query = {{"action", "import"}}});
    }

    Json describe_cache() override { return send({.path = "/cache"}); }

    Json clear_cache(bool all_tenants) override {
        if (all_tenants) {
            throw Error(ErrorKind::invalid,
                        "--all-tenants is for the local store: a server clears only a key's own state");
        }
        return send({.method = Method::remove, .path = "/cache"});
    }

    Json verify_cache() override {
        return send({.method = Method::post, .path = "/cache/verify", .body = "{}"});
    }

    Json chat(const Json& request, const OnEvent& on_event) override {
        return replay(kChatRoute, request, on_event);
    }

    Json replay(const std::string& route, const Json& request, const OnEvent& on_event) override {
        Json named = request;
        // A saved request keeps its own model, unless another was chosen.
        if (!model_.name.empty()) named["model"] = model_.name;
        if (!named.contains("model")) require_model();
        return send_call(transport_, {.method = Method::post, .path = route, .body = server::to_text(named)},
                         on_event);
    }

    void require_vision() override {
        require_model();
        if (send({.path = "/props"}).value(Json::json_pointer("/modalities/vision"), false)) return;
        throw Error(ErrorKind::unsupported,
                    "the server's model takes no pictures, as it has no projector: start the server with a "
                    "vision model, and with --mmproj FILE if its projector does not come with it");
    }

    std::optional<std::string_view> context_flag() override { return std::nullopt; }

private:
    static constexpr const char* kDocuments = "/v1/documents/";
    static constexpr const char* kVectorStores = "/v1/vector_stores";

    static std::string etag(const std::string& hash) { return fmt::format("{:?}", hash); }

    void require_model() const {
        if (!model_.problem.empty()) throw Error(ErrorKind::invalid, model_.problem);
    }

    Json send(ApiCall call, const OnEvent& on_event = {}) {
        if (!model_.name.empty()) call.query.emplace("model", model_.name);
        return send_call(transport_, call, on_event);
    }

    HttpTransport transport_;
    RemoteModel model_;
};

}  // namespace

std::unique_ptr<Client> make_remote_client(const std::string& url, const std::string& key,
                                           RemoteModel model) {
    return std::make_unique<RemoteClient>(url, key, std::move(model));
}

}  // namespace reprise::cli
