#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/document_prefixes.h"
#include "server/http/http.h"
#include "server/http/json.h"
#include "documents/document_store.h"

/// How a document's entry shows in HTTP. None of this needs a model.
namespace reprise::api {

/// A document as the routes list it. Without a `standing`, which takes a model, its members are null.
Json entry_json(const documents::Entry& entry, const std::optional<Standing>& standing);

std::string etag_of(const documents::Entry& entry);

/// Whether a header's list of entity tags names this version. `entry` is null if there is none.
bool names_version(std::string_view tags, const documents::Entry* entry);

/// Refuses with a 412 what `If-Match` or `If-None-Match` rules out. `request` must outlive the result.
documents::Condition condition_of(const HttpRequest& request);

}  // namespace reprise::api
