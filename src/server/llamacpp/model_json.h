#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/models/derived_data.h"
#include "app/models/downloads.h"
#include "app/models/model_facts.h"
#include "hub/cached_models.h"
#include "server/http/json.h"

// The objects of `/models`, which `reprise model` prints too.
namespace reprise::server {

/// An element of `data`, as a server with one model has it.
Json model_json(const app::ModelListing& listing);

/// The same as a router has it. Flags, paths and the reasons of failures are only for who `is_trusted`.
Json routed_model_json(const app::ModelListing& listing, bool is_trusted);

Json downloading_model_json(const app::DownloadState& download);

/// The `data` of a `model_status` event.
Json status_event_json(const app::ModelListing& listing);

/// Each file's `done` and `total`, by its name.
Json download_progress_json(const app::DownloadState& download);

/// Gives the members that `?details=true` adds, by what the disk holds at its construction.
class ModelDetails {
public:
    /// Counts the cached state of `tenant`, or else of all. Throws Error.
    ModelDetails(const std::filesystem::path& store, const std::optional<std::string>& tenant)
        : derived_(store, tenant) {}

    [[nodiscard]] Json of(const app::ModelListing& listing, bool is_trusted) const;

    [[nodiscard]] const app::DerivedData& derived() const { return derived_; }

private:
    std::vector<hub::CachedModel> cached_ = hub::cached_models();
    app::DerivedData derived_;
};

}  // namespace reprise::server
