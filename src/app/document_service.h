#pragma once

#include <functional>
#include <optional>
#include <string>

#include "scheduler/request.h"
#include "server/request_context.h"
#include "server/http/http.h"

/// The changes that /v1/documents and /v1/files have in common. They honour `If-Match` and `If-None-Match`.
namespace reprise::server {

using OnProgress = std::function<void(const scheduler::PrefillProgress&)>;

struct Upload {
    std::string id;
    std::string text;
    documents::DocumentMetadata details;
    bool read_in = true;
    bool streams = false;  ///< Whether the client wants to watch.
};

struct Uploaded {
    documents::DocumentInfo entry;
    Tokens prefix;
    std::optional<scheduler::RequestSummary> reading;  ///< If it was read in.
};

/// Stores the text, and then prefills it. It throws only if the text is not stored, so that a client may
/// always send it again. If the prefill fails or is cut short, the first question finishes it.
Uploaded store_document(const Backend& backend, const HttpRequest& request, const Upload& upload,
                        const OnProgress& on_progress = {});

/// Prefills the document that the request's path names, as it is now.
Uploaded prefill_document(const Backend& backend, const HttpRequest& request, const OnProgress& on_progress);

/// Removes the document that the request's path names.
void remove_document(const Backend& backend, const HttpRequest& request);

}  // namespace reprise::server
