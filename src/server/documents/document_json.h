#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "documents/document_store.h"
#include "app/document_prefixes.h"
#include "server/http/http.h"
#include "server/http/json.h"

/// How a document's entry shows in HTTP. None of this needs a model.
namespace reprise::server {

/// A document as the routes list it. Without a `cache_status`, which takes a model, its members are null.
Json entry_json(const documents::DocumentInfo& entry, const std::optional<CacheStatus>& cache_status);

std::string etag_of(const documents::DocumentInfo& entry);

/// Whether a header's list of entity tags names this version. `entry` is null if there is none.
bool names_version(std::string_view tags, const documents::DocumentInfo* entry);

/// Refuses with a 412 what `If-Match` or `If-None-Match` rules out. `request` must outlive the result.
documents::Precondition condition_of(const HttpRequest& request);

}  // namespace reprise::server
