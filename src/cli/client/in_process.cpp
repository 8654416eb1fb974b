#include <fmt/format.h>

#include <regex>

#include "base/error.h"
#include "cli/client/transport.h"
#include "app/model_manager.h"

namespace reprise::cli {

Reply exchange_with(server::ModelManager& residence, const std::string& tenant, const Call& call,
                    const server::ResponseSink& events) {
    const std::string path = call.path + call.id;
    for (const server::Route& route : server::routes()) {
        std::smatch parts;
        if (route.method != call.method || !std::regex_match(path, parts, std::regex(route.path))) continue;
        const server::HttpRequest request{.tenant = tenant,
                                          .path = path,
                                          .id = parts.str(1),
                                          .query = call.query,
                                          .headers = call.headers,
                                          .content_type = "application/json",
                                          .body = call.body,
                                          .connected = events.connected};
        server::HttpResponse response = residence.answer(route, request);
        if (response.events) response.events(events);
        if (response.large_json) {
            response.large_json({.write = [&](std::string_view part) { response.json += part; },
                                 .connected = events.connected});
        }
        return {.status = response.status, .body = std::move(response.json)};
    }
    throw Error(ErrorKind::not_found, fmt::format("there is no route {}", path));
}

}  // namespace reprise::cli
