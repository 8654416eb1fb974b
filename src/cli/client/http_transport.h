#pragma once

#include <string>

#include "base/http_client.h"
#include "server/http/http.h"
#include "server/routes.h"

namespace reprise::cli {

/// A request to the API.
struct ApiCall {
    server::Method method = server::Method::get;
    std::string path;
    std::string id;    ///< Follows the path, and may hold any character.
    std::string body;  ///< JSON.
    server::HttpRequest::Texts query;
    server::HttpRequest::Texts headers;  ///< With names in lower case.
};

struct ApiReply {
    int status = 200;
    std::string body;  ///< Empty if the reply was a stream.
};

/// Sends calls to a server, on a connection that it keeps open. One thread at a time may call.
class HttpTransport {
public:
    /// `url` is as `serve` logs it, and `key` may be empty.
    HttpTransport(const std::string& url, const std::string& key);

    /// A streamed reply goes to `events`, in pieces of any size, and is cancelled once that is no longer
    /// connected. Throws an `unavailable` Error if no reply comes.
    ApiReply exchange(const ApiCall& call, const server::ResponseSink& events);

private:
    std::string root_;
    server::HttpRequest::Texts headers_;
    HttpClient client_;
};

}  // namespace reprise::cli
