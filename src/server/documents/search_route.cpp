#include <nlohmann/json.hpp>

#include "server/documents/search_json.h"
#include "server/routes.h"

namespace reprise::server {

HttpResponse post_search(RequestContext& context, const HttpRequest& request) {
    const Json body = parse_body(request.body);
    return {.json = to_text(search_json(context.search, request.tenant, Field(body), request.connected))};
}

}  // namespace reprise::server
