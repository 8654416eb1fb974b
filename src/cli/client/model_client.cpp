#include "cli/client/model_client.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/models/downloaded_models.h"
#include "cli/client/http_transport.h"
#include "cli/client/reply_reader.h"
#include "cli/models/catalog.h"
#include "server/llamacpp/model_json.h"

namespace reprise::cli {
namespace {

using OnDownload = std::function<void(const hub::HubProgress&)>;

class LocalModelClient final : public ModelClient {
public:
    explicit LocalModelClient(const Options& options) : options_(options), scan_(catalog_scanner(options)) {}

    Json list() override {
        const server::ModelDetails details(options_.runtime.store, /*tenant=*/std::nullopt);
        Json data = Json::array();
        for (app::CatalogEntry& entry : scan_()) {
            app::ModelListing listing;
            if (details.derived().usage_of(entry.file).is_in_use) listing.state = app::ModelState::loaded;
            listing.entry = std::make_shared<app::CatalogEntry>(std::move(entry));
            data.push_back(server::routed_model_json(listing, /*is_trusted=*/true));
            data.back().update(details.of(listing, /*is_trusted=*/true));
        }
        return data;
    }

    std::string pull(const std::string& name, const OnDownload& on_progress) override {
        return app::download_model(name, {.offline = options_.offline, .on_progress = on_progress});
    }

    void remove(const std::string& name) override {
        for (const app::CatalogEntry& entry : scan_()) {
            if (entry.name == name || entry.options.aliases.contains(name)) app::require_removable(entry);
        }
        const std::vector<hub::CachedModel> cached = hub::cached_models();
        std::error_code absent;
        if (const hub::CachedModel* model = hub::find_cached(cached, name)) {
            app::remove_model(*model, options_.runtime.store);
        } else if (std::filesystem::exists(name, absent)) {
            throw Error(
                ErrorKind::invalid,
                fmt::format("{} is a path: name a model that `reprise model ls` lists, or delete a file "
                            "of your own yourself",
                            name));
        } else {
            app::remove_unlisted(name);
        }
    }

private:
    const Options& options_;
    std::function<std::vector<app::CatalogEntry>()> scan_;
};

class RemoteModelClient final : public ModelClient {
public:
    explicit RemoteModelClient(const ClientOptions& options) : transport_(options.url, options.key) {}

    Json list() override {
        return send_call(transport_, {.path = "/models", .query = {{"details", "true"}}}).at("data");
    }

    std::string pull(const std::string& name, const OnDownload& on_progress) override {
        const auto on_event = [&](const Json& event) {
            const Json files = event.value(Json::json_pointer("/data/progress"), Json::object());
            if (files.empty()) return;
            const auto current = std::prev(files.end());
            const std::string activity =
                current.key() == "import" ? "Importing" : "Downloading " + current.key();
            on_progress({.activity = activity, .done = current->at("done"), .total = current->at("total")});
        };
        const Json last = send_call(transport_,
                                    {.method = server::Method::post,
                                     .path = "/models",
                                     .body = server::to_text({{"model", name}, {"stream", true}})},
                                    on_event);
        if (last.value("event", "") != "download_finished")
            throw Error(ErrorKind::unavailable,
                        "the server stopped before the download ended: run again to resume");
        return last.at("data").at("id");
    }

    void remove(const std::string& name) override {
        send_call(transport_,
                  {.method = server::Method::remove, .path = "/models", .query = {{"model", name}}});
    }

private:
    HttpTransport transport_;
};

}  // namespace

std::unique_ptr<ModelClient> make_model_client(const Options& options) {
    if (options.client.url.empty()) return std::make_unique<LocalModelClient>(options);
    return std::make_unique<RemoteModelClient>(options.client);
}

}  // namespace reprise::cli
