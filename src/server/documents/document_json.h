#pragma once

#include <string>
#include <string_view>

#include "app/document_service.h"
#include "server/http/http.h"
#include "server/http/json.h"

// How documents show in HTTP. The commands print the same objects, under --json.
namespace reprise::server {

/// Without a cache status, which takes a model, the members that depend on one are null.
Json document_json(const app::DocumentStatus& document);

/// Its entry, with the text and where each page starts.
Json whole_document_json(app::DocumentService& documents, const app::LoadedModel* model,
                         const std::string& tenant, documents::Document document);

Json deleted_json(const std::string& id);

/// It has `has_more` and `last_id` only if `range` asks for a page.
Json documents_json(const app::DocumentPage& page, const documents::DocumentRange& range);

Json plan_json(const app::PrefillPlan& plan);

/// A document as it is after `result`, with the `timings` of its prefill if there was one. `model` may be
/// null.
Json prefilled_json(app::DocumentService& documents, const app::LoadedModel* model, const std::string& tenant,
                    const app::PrefillResult& result);

/// Throws an `invalid` Error unless it is a value of the field `for`.
void require_valid_use(std::string_view use);

/// What a request says of the encoding of its file: the form's field `encoding`, or else the query's.
std::string_view encoding_of(const HttpRequest& request);

std::string etag_of(const documents::DocumentInfo& info);

/// Whether a header's list of entity tags names this version. `info` is null if there is no document.
bool names_version(std::string_view tags, const documents::DocumentInfo* info);

/// A precondition that refuses with a 412 whatever the request's `If-Match` or `If-None-Match` rules out.
documents::Precondition precondition_of(const HttpRequest& request);

}  // namespace reprise::server
