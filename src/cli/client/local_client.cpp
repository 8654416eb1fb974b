#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "cache/disk/maintenance.h"
#include "app/request_log.h"
#include "cli/client/client.h"
#include "documents/document_store.h"
#include "server/admin/findings_json.h"
#include "server/admin/cache_json.h"
#include "server/documents/document_json.h"
#include "server/http/json.h"

namespace reprise::cli {
namespace {

class WithoutModel final : public Transport {
public:
    WithoutModel(std::filesystem::path store, std::string tenant, std::shared_ptr<remote::RemoteStore> remote)
        : store_(std::move(store)), tenant_(std::move(tenant)), remote_(std::move(remote)) {}

    Reply exchange(const Call& call, const server::ResponseSink& /*events*/) override {
        const Json reply = call.path == kDocuments ? answer_for_documents(call) : answer_for_cache(call);
        return {.status = reply.is_null() ? 304 : 200, .body = server::to_text(reply)};
    }

private:
    Json answer_for_documents(const Call& call) {
        const server::HttpRequest request{.id = call.id, .query = call.query, .headers = call.headers};
        if (call.method == server::Method::put) return put(request, server::parse_body(call.body));
        if (call.method == server::Method::remove) return remove(request);
        if (call.method == server::Method::post)
            return server::entry_json(library().share(tenant_, call.id), std::nullopt);
        return call.id.empty() ? list() : get(request);
    }

    Json answer_for_cache(const Call& call) {
        if (call.path == kCacheCheck) return server::findings_json(disk::verify(cache_));
        if (call.method == server::Method::get) return describe_cache();
        const std::optional<std::string> whose =
            call.path == kWholeCache ? std::nullopt : std::optional(tenant_);
        disk::clear(cache_, whose);
        request_log_.clear(whose);
        return {{"object", "cache"}, {"cleared", true}};
    }

    /// RAM and the budgets belong to a running process. Whoever can read the store may know of all its
    /// tenants.
    Json describe_cache() {
        disk::DiskUsage usage = disk::usage(cache_);
        Json tenants = Json::array();
        for (const auto& [name, share] : usage.tenants)
            tenants.push_back({{"name", name}, {"bytes", share.bytes}, {"records", share.records}});
        Json reply = {{"object", "cache"},
                      {"ram", nullptr},
                      {"disk", {{"bytes", usage.tenants[tenant_].bytes}}},
                      {"tenants", std::move(tenants)}};
        reply.update(server::request_log_json(request_log_, tenant_));
        return reply;
    }

    Json list() {
        Json entries = Json::array();
        for (const documents::DocumentInfo& entry : library().list(tenant_))
            entries.push_back(server::entry_json(entry, std::nullopt));
        return {{"object", "list"}, {"data", std::move(entries)}};
    }

    Json get(const server::HttpRequest& request) {
        auto [entry, text] = library().get(tenant_, request.id);
        if (server::names_version(request.header("if-none-match"), &entry)) return nullptr;
        Json reply = server::entry_json(entry, std::nullopt);
        reply["text"] = std::move(text);
        return reply;
    }

    Json put(const server::HttpRequest& request, const Json& body) {
        const auto [entry, change] =
            library().put(tenant_, request.id, body.at("text").get_ref<const std::string&>(),
                          {.use = body.at("for"), .source = std::string(request.parameter("source"))},
                          server::condition_of(request));
        if (change == documents::Change::replaced) request_log_.forget_texts(tenant_);
        return server::entry_json(entry, std::nullopt);
    }

    Json remove(const server::HttpRequest& request) {
        library().remove(tenant_, request.id, server::condition_of(request));
        request_log_.forget_texts(tenant_);
        return {{"id", request.id}, {"object", "document"}, {"deleted", true}};
    }

    /// Opened when first needed, so that damage to it does not stand in the way of the cache's commands.
    documents::DocumentStore& library() { return library_ ? *library_ : library_.emplace(store_, remote_); }

    std::filesystem::path store_;
    std::string tenant_;
    std::shared_ptr<remote::RemoteStore> remote_;
    std::filesystem::path cache_ = store_ / "cache";
    disk::RequestLog request_log_{cache_};
    std::optional<documents::DocumentStore> library_;
};

}  // namespace

std::unique_ptr<Transport> to_store(const std::filesystem::path& store, std::string tenant,
                                    std::shared_ptr<remote::RemoteStore> remote) {
    return std::make_unique<WithoutModel>(store, std::move(tenant), std::move(remote));
}

}  // namespace reprise::cli
