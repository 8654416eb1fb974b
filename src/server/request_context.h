#pragma once

#include <string_view>
#include <utility>

#include "app/cache_service.h"
#include "app/document_service.h"
#include "app/models/downloads.h"
#include "app/models/model_manager.h"
#include "app/search_service.h"
#include "app/slot_files.h"
#include "server/http/http.h"
#include "server/http/json.h"

namespace reprise::server {

/// The optional routes.
struct Features {
    bool metrics = false;
    bool slots = true;  ///< GET /slots.
    bool page = true;
};

/// What the routes answer from. Each part may be used by many threads at once.
struct Services {
    app::ModelManager& models;
    app::Downloads& downloads;
    app::DocumentService& documents;
    app::CacheService& cache;
    app::SearchService& search;
    const app::SlotFiles* slot_files = nullptr;  ///< Null if slots may not be saved, restored or erased.
    Features features;
};

/// One request's access to the services. A handler first parses its request, and then asks for the model that
/// it names. That model stays loaded until the whole response has been produced.
class RequestContext : public Services {
public:
    /// `request` must outlive this. `lease` is the model of the request that this one is a part of, if any.
    RequestContext(const Services& services, const HttpRequest& request, app::ModelLease lease = nullptr)
        : Services(services), request_(request), lease_(std::move(lease)) {}

    /// The model that the body's `model` names.
    const app::LoadedModel& model_for(const Field& body);
    /// The model that the query parameter `model` names, for a request that has no such body.
    const app::LoadedModel& model_for(const HttpRequest& request, app::Purpose purpose = app::Purpose::work);
    /// The same for a route that can do without. Among many models, it is null if the request names none, or
    /// one that it may not load.
    /// `name`, unless empty, is from the body.
    const app::LoadedModel* model_to_prefill(const HttpRequest& request, std::string_view name = {});
    /// The same for a route that only reports what is cached.
    const app::LoadedModel* optional_model(const HttpRequest& request);
    /// The model that the query names, or else the last used one that generates text. Null unless it is
    /// loaded.
    const app::LoadedModel* model_if_loaded(const HttpRequest& request);
    const app::LoadedModel& model_named(std::string_view name, app::LeaseOptions options = {});

    /// Null until a model has been asked for.
    [[nodiscard]] const app::ModelLease& lease() const { return lease_; }

private:
    [[nodiscard]] bool may_load() const;

    const HttpRequest& request_;
    app::ModelLease lease_;
};

/// Answers a request on the caller's thread, or throws.
using Handler = HttpResponse(RequestContext& context, const HttpRequest& request);

/// Runs `handler` in a new context, and gives the response that context's lease.
HttpResponse handle(Handler& handler, const Services& services, const HttpRequest& request,
                    app::ModelLease lease = nullptr);

}  // namespace reprise::server
