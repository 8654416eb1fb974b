#pragma once

#include <filesystem>
#include <string_view>

#include "app/models/catalog_entry.h"
#include "base/error.h"
#include "hub/cached_models.h"
#include "hub/hub.h"

// Adding models to this machine and removing them, for a command and for a server.
namespace reprise::app {

/// Downloads OWNER/REPO[:QUANT] with its projector, and imports it if it has only safetensors. Returns the
/// name under which it is listed. Throws Error.
std::string download_model(std::string_view spec, const hub::HubOptions& options);

/// Deletes its files, and its packed weights and cached state in `store`. Throws Error.
void remove_model(const hub::CachedModel& model, const std::filesystem::path& store);

/// Throws an `invalid` Error, which says what to do instead, unless `entry` is a download or an import.
void require_removable(const CatalogEntry& entry);

/// For a name that no model has: deletes an unfinished download of it, or else throws a `not_found` Error.
void remove_unlisted(std::string_view name);

}  // namespace reprise::app
