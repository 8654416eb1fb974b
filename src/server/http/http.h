#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace reprise::server {

struct FormField {
    std::string filename;
    std::string content_type;  ///< As it was sent, with its parameters.
    std::string content;
};

/// What a client has shown of itself.
enum class Access : uint8_t {
    none,   ///< It has none of the server's keys, so it gets only the routes that need none.
    open,   ///< The server has no keys.
    key,    ///< It has one.
    admin,  ///< It has an admin key or, if the server has no keys, is on the server's machine.
};

/// A request, as a route sees it. It lasts until the route returns.
struct HttpRequest {
    using Texts = std::multimap<std::string, std::string, std::less<>>;

    std::string tenant = "default";
    Access access = Access::open;
    std::string path;
    std::string id;        ///< The variable part of the route's path, decoded.
    std::string inner_id;  ///< Its second variable part, if it has one.
    Texts query;
    Texts headers;             ///< With names in lower case.
    std::string content_type;  ///< In lower case, without parameters.
    std::string_view body;
    std::map<std::string, FormField> form;  ///< A multipart body, for a route that takes one.
    std::function<bool()> connected;

    /// Whether it may see the server's paths and flags.
    [[nodiscard]] bool is_trusted() const { return access >= Access::key; }

    /// Each is empty if it is absent.
    [[nodiscard]] std::string_view parameter(std::string_view name) const { return find(query, name); }
    [[nodiscard]] std::string_view header(std::string_view name) const { return find(headers, name); }

private:
    static std::string_view find(const Texts& texts, std::string_view name) {
        const auto found = texts.find(name);
        return found == texts.end() ? std::string_view() : found->second;
    }
};

/// The client's end of a streamed response.
struct ResponseSink {
    std::function<void(std::string_view)> write;
    std::function<bool()> connected;  ///< False as well once a write has failed.
};

struct HttpResponse {
    int status = 200;
    std::string json;
    std::string content_type =
        "application/json; charset=utf-8";  ///< `json` may hold a body of another type.
    std::map<std::string, std::string> headers;

    std::shared_ptr<const void> lease;  ///< On the model, for as long as the callbacks below exist.

    /// If set, the response is a stream of server-sent events in place of `json`. This writes all of it once
    /// the headers are out, and must not throw. It is dropped uncalled if the client has left.
    std::move_only_function<void(const ResponseSink&)> events;
    const char* stream_type = "text/event-stream";  ///< The media type of `events`.

    /// The same for a JSON body that is too large to hold. It takes the place of `json`.
    std::move_only_function<void(const ResponseSink&)> large_json;
};

}  // namespace reprise::server
