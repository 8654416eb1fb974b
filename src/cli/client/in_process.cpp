#include <format>
#include <regex>

#include "server/residence.h"
#include "cli/client/transport.h"
#include "base/error.h"

namespace reprise::client {

Reply exchange_with(api::Residence& residence, const std::string& tenant, const Call& call,
                    const api::Sink& events) {
    const std::string path = call.path + call.id;
    for (const api::Route& route : api::routes()) {
        std::smatch parts;
        if (route.method != call.method || !std::regex_match(path, parts, std::regex(route.path))) continue;
        const api::HttpRequest request{.tenant = tenant,
                                       .path = path,
                                       .id = parts.str(1),
                                       .query = call.query,
                                       .headers = call.headers,
                                       .content_type = "application/json",
                                       .body = call.body,
                                       .connected = events.connected};
        api::HttpResponse response = residence.answer(route, request);
        if (response.events) response.events(events);
        if (response.large_json) {
            response.large_json({.write = [&](std::string_view part) { response.json += part; },
                                 .connected = events.connected});
        }
        return {.status = response.status, .body = std::move(response.json)};
    }
    throw Error(Fault::not_found, std::format("there is no route {}", path));
}

}  // namespace reprise::client
