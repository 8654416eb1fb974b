#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "app/cache_service.h"
#include "app/context_limit.h"
#include "app/document_service.h"
#include "app/models/model_manager.h"
#include "base/log.h"
#include "cli/client/client.h"
#include "cli/client/reply_reader.h"
#include "cli/model_setup.h"
#include "cli/signals.h"
#include "cli/terminal/progress_bar.h"
#include "server/admin/cache_json.h"
#include "server/documents/document_json.h"
#include "server/documents/search_json.h"
#include "server/documents/vector_store_json.h"
#include "server/http/server.h"
#include "server/routes.h"

namespace reprise::cli {
namespace {

/// Passes only if the document has this hash, or does not exist if there is none.
documents::Precondition unchanged_since(std::optional<std::string> hash) {
    return [hash = std::move(hash)](const documents::DocumentInfo* info) {
        if (hash != (info == nullptr ? std::nullopt : std::optional(info->hash)))
            throw DocumentChanged("the document has been changed meanwhile");
    };
}

/// Calls the application layer in this process.
class LocalClient final : public Client {
public:
    LocalClient(const Options& options, std::string tenant, bool loads_model, bool loads_projector)
        : model_options_(model_options(options)),
          search_options_(options.search),
          tenant_(std::move(tenant)),
          runtime_(options.runtime),
          cache_(runtime_, /*persists_log=*/!loads_model || runtime_.uses_cache_folder()) {
        if (!loads_model) return;
        load(loads_projector);
        warn_of_unused_flags(options, *model_);
    }

    Json list_documents(const documents::DocumentRange& range) override {
        return server::documents_json(service().list(model_.get(), tenant_, range), range);
    }

    Json get_document(const std::string& id) override {
        app::DocumentService& documents = service();
        return server::whole_document_json(documents, model_.get(), tenant_,
                                           documents.store().lookup(tenant_, id));
    }

    documents::Document export_document(const std::string& id) override {
        return service().store().get_with_original(tenant_, spelling_of(id));
    }

    void check_document(const std::string& id, const std::string& /*hash*/) override {
        service().store().get(tenant_, id);
    }

    Json put_document(DocumentChange change) override {
        const app::DocumentUpload upload{.document = std::move(change.document),
                                         .prefills = false,
                                         .precondition = unchanged_since(change.old_hash)};
        return describe(service().put(model_.get(), tenant_, upload, {}).info);
    }

    Json plan_prefill(std::span<const std::string> ids, bool may_evict) override {
        return server::plan_json(service().plan(*model_, tenant_, ids, may_evict,
                                                {.still_wanted = [] { return stop_signal() == 0; }}));
    }

    Json prefill_document(const std::string& id, const OnProgress& on_progress) override {
        const app::GenerationObserver observer{.still_wanted = [] { return stop_signal() == 0; },
                                               .on_progress =
                                                   [&](const scheduler::PrefillProgress& progress) {
                                                       on_progress(progress.done, progress.total);
                                                   }};
        app::DocumentService& documents = service();
        return server::prefilled_json(documents, model_.get(), tenant_,
                                      documents.prefill(*model_, tenant_, id, observer));
    }

    Json share_document(const std::string& id) override {
        return describe(service().store().share(tenant_, spelling_of(id)));
    }

    Json delete_document(const std::string& id, const std::optional<std::string>& hash) override {
        const std::string stored_id = spelling_of(id);
        service().remove(model_.get(), tenant_, stored_id, hash ? unchanged_since(hash) : nullptr);
        return server::deleted_json(stored_id);
    }

    Json search(const Json& request) override {
        require_not_stopped();
        return server::search_json(open_search(), tenant_, server::Field(request), is_not_stopped);
    }

    void index_documents() override try {
        open_search().prepare(tenant_, is_not_stopped);
    } catch (const Error& failure) {
        if (failure.kind() != ErrorKind::unavailable) throw;
        log::warning("the next search will index the documents: {}", failure.what());
    }

    Json export_vector_stores() override { return server::export_vector_stores(service().store(), tenant_); }

    void import_vector_store(const Json& store) override {
        server::import_vector_store(service().store(), tenant_, server::Field(store));
    }

    /// RAM and the budgets belong to a running process, so they are missing here. Whoever can read the store
    /// may see all of its tenants.
    Json describe_cache() override {
        disk::DiskUsage usage = cache_.disk_usage();
        Json tenants = Json::array();
        for (const auto& [name, share] : usage.tenants)
            tenants.push_back({{"name", name}, {"bytes", share.bytes}, {"records", share.records}});
        Json json = {{"object", "cache"},
                     {"ram", nullptr},
                     {"disk", {{"bytes", usage.tenants[tenant_].bytes}}},
                     {"weights", server::weights_json(cache_.weight_usage())},
                     {"tenants", std::move(tenants)}};
        json.update(server::request_log_json(cache_.request_log(), tenant_));
        return json;
    }

    Json clear_cache(bool all_tenants) override {
        cache_.clear_folder(all_tenants ? std::nullopt : std::optional(tenant_));
        if (all_tenants || tenant_ == server::HttpRequest().tenant) cache_.clear_weights();
        return server::cleared_json();
    }

    Json verify_cache() override { return server::verify_json(cache_.verify()); }

    Json chat(const Json& request, const OnEvent& on_event) override {
        if (!model_)
            load(/*with_projector=*/false);  // A conversation goes on after a projector failed to load.
        return generate(server::post_chat_completion, kChatRoute, request, on_event);
    }

    Json replay(const std::string& route, const Json& request, const OnEvent& on_event) override {
        const server::Route* found =
            server::find_route(server::Method::post, route.substr(0, route.find('?')));
        if (found == nullptr) throw Error(ErrorKind::not_found, fmt::format("there is no route {}", route));
        return generate(*found->handler, route, request, on_event);
    }

    void require_vision() override {
        if (!has_sought_projector_) load(/*with_projector=*/true);
        require_not_stopped();
        if (model_->projector) return;
        throw Error(
            ErrorKind::unsupported,
            model_options_.uses_projector
                ? fmt::format("{} takes no pictures, as it has no projector: give --mmproj FILE, or a vision "
                              "model such as -hf HuggingFaceTB/SmolVLM-256M-Instruct",
                              model_->name)
                : "--no-mmproj turns pictures off: leave it out");
    }

    std::optional<std::string_view> context_flag() override {
        return app::context_flag(model_->model, model_->scheduler);
    }

private:
    /// Unloads any model first, so that two are never in memory.
    void load(bool with_projector) {
        model_ = {};
        models_.reset();
        open_search();  // First, so that the memory budget counts its models.
        app::ModelOptions options = model_options_;
        options.uses_projector &= with_projector;
        models_ = std::make_unique<app::ModelManager>(std::move(options),
                                                      app::ModelManagerOptions{.prefills_when_idle = false},
                                                      open_documents().store(), cache_.request_log());
        model_ = models_->acquire(/*name=*/"");
        model_options_.model = model_->choice;  // Another process may change which model was the last.
        has_sought_projector_ = with_projector && stop_signal() == 0;
    }

    /// The documents are opened on first use, so that damage to them does not stop the cache's commands.
    /// Every call on them comes through here, which is what ends a long command after a stop signal.
    app::DocumentService& service() {
        require_not_stopped();
        return open_documents();
    }

    app::DocumentService& open_documents() {
        if (!documents_)
            documents_ =
                std::make_unique<app::DocumentService>(runtime_.store, runtime_.remote, cache_.request_log());
        return *documents_;
    }

    std::string spelling_of(const std::string& id) { return service().store().spelling_of(tenant_, id); }

    app::SearchService& open_search() {
        if (search_) return *search_;
        search_options_.on_progress = [bar = std::make_shared<ProgressBar>(ProgressBar::Unit::steps)](
                                          std::string_view activity, size_t done, size_t total) {
            bar->update(activity, done, total);
        };
        return search_.emplace(search_options_, model_options_, open_documents().store());
    }

    static bool is_not_stopped() { return stop_signal() == 0; }

    /// Does not check for a stop signal, since a change that was made must be reported.
    Json describe(documents::DocumentInfo info) {
        return server::document_json(documents_->status_of(model_.get(), tenant_, std::move(info)));
    }

    /// Prompts are JSON in one of the server's dialects, so the dialect's handler translates them.
    Json generate(server::Handler& handler, const std::string& route, const Json& request,
                  const OnEvent& on_event) {
        app::Downloads downloads(*models_, runtime_.store);
        const server::Services services{.models = *models_,
                                        .downloads = downloads,
                                        .documents = service(),
                                        .cache = cache_,
                                        .search = open_search()};
        const std::string body = server::to_text(request);
        const auto exchange = [&](const server::ResponseSink& sink) {
            server::HttpResponse response =
                server::handle(handler, services,
                               {.tenant = tenant_, .path = route, .body = body, .connected = sink.connected});
            if (response.events) response.events(sink);
            if (response.large_json) {
                response.large_json({.write = [&](std::string_view part) { response.json += part; },
                                     .connected = sink.connected});
            }
            return ApiReply{.status = response.status, .body = std::move(response.json)};
        };
        return read_reply(exchange, on_event);
    }

    app::ModelOptions model_options_;
    app::SearchOptions search_options_;
    bool has_sought_projector_ = false;
    std::string tenant_;
    app::RuntimeOptions runtime_;
    app::CacheService cache_;
    std::unique_ptr<app::DocumentService> documents_;
    std::optional<app::SearchService> search_;
    std::unique_ptr<app::ModelManager> models_;  ///< Null without a model, as is the next.
    app::ModelLease model_;
};

}  // namespace

std::unique_ptr<Client> make_local_client(const Options& options, std::string tenant, bool loads_model,
                                          bool loads_projector) {
    return std::make_unique<LocalClient>(options, std::move(tenant), loads_model, loads_projector);
}

}  // namespace reprise::cli
