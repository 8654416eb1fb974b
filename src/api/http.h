#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace reprise::api {

/// A request, as a route sees it. It lasts until the route returns.
struct HttpRequest {
    std::string tenant = "default";
    std::string id;  ///< The part of the path that the route leaves open, decoded.
    std::multimap<std::string, std::string> query;
    std::string content_type;  ///< In lower case, without parameters.
    std::string_view body;
    std::function<bool()> connected;
};

/// The client's end of a streamed response.
struct Sink {
    std::function<void(std::string_view)> write;
    std::function<bool()> connected;  ///< False as well once a write has failed.
};

struct HttpResponse {
    int status = 200;
    std::string json;
    const char* content_type = "application/json; charset=utf-8";  ///< For a body that is no JSON after all.

    /// If set, the response is a stream of server-sent events in place of `json`. This writes all of it once
    /// the headers are out, and must not throw. It is dropped uncalled if the client has left.
    std::move_only_function<void(const Sink&)> events;
};

}  // namespace reprise::api
