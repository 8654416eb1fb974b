#pragma once

#include "server/http/errors.h"
#include "server/request_context.h"

namespace reprise::server {

/// Throws a 404 if the server has one model, as `llama-server` then lacks the router's routes.
inline void require_many_models(const Services& services) {
    if (services.models.serves_many()) return;
    throw Error(ErrorKind::not_found,
                "this server has a single model: start it with --models-max 4 to serve many");
}

/// Throws a 403 unless the request may download and delete models.
inline void require_model_management(const HttpRequest& request) {
    if (request.access == Access::admin) return;
    throw HttpError(403,
                    request.access == Access::key
                        ? "this key may not download or delete models: use one of the server's --admin-key"
                        : "without keys, only a client on the server's machine may download or delete "
                          "models, and not through a proxy or a page of another origin: give the server "
                          "an --admin-key");
}

}  // namespace reprise::server
