#pragma once

#include <memory>
#include <string>

#include "server/http/http.h"
#include "server/routes.h"

namespace reprise::cli {

/// A request to the API.
struct Call {
    server::Method method = server::Method::get;
    std::string path;
    std::string id;    ///< Follows the path, and may hold any character.
    std::string body;  ///< JSON.
    server::HttpRequest::Texts query;
    server::HttpRequest::Texts headers;  ///< With names in lower case.
};

struct Reply {
    int status = 200;
    std::string body;  ///< Empty if the reply was a stream.
};

/// Takes calls to whatever answers them.
class Transport {
public:
    virtual ~Transport() = default;

    /// A reply that is a stream goes to `events`, in pieces of any size. The call is given up once that is no
    /// longer connected. A failure may be a reply with its status, or be thrown as an Error.
    virtual Reply exchange(const Call& call, const server::ResponseSink& events) = 0;
};

/// Over HTTP. `url` is as `serve` logs it, and `key` may be empty.
std::unique_ptr<Transport> to_server(const std::string& url, const std::string& key);

/// With %XX for each byte but letters, digits, `-` and `_`. That is safe in a URL, and as a file's name.
std::string percent_encoded(std::string_view text);
std::string percent_decoded(const std::string& text);

}  // namespace reprise::cli
