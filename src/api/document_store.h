#pragma once

#include <functional>
#include <optional>
#include <string>

#include "api/backend.h"
#include "api/http.h"
#include "scheduler/request.h"

/// The changes that /v1/documents and /v1/files have in common. They honour `If-Match` and `If-None-Match`.
namespace reprise::api {

struct Upload {
    std::string id;
    std::string text;
    documents::Details details;
    bool read_in = true;
    bool streams = false;  ///< Whether the client wants to watch.
    std::function<void(const scheduler::Progress&)> on_progress;
};

struct Uploaded {
    documents::Entry entry;
    Tokens prefix;
    std::optional<scheduler::Summary> reading;  ///< If it was to be read in.
};

/// Stores the text, and then reads it in. If that is cut short, the first question finishes it.
Uploaded store_document(const Backend& backend, const HttpRequest& request, const Upload& upload);

/// Removes the document that the request's path names.
void remove_document(const Backend& backend, const HttpRequest& request);

std::string etag_of(const documents::Entry& entry);

/// Whether a header's list of entity tags names this version. `entry` is null if there is none.
bool names_version(std::string_view tags, const documents::Entry* entry);

}  // namespace reprise::api
