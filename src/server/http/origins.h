#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "server/http/http.h"

namespace reprise::server {

/// Which web pages may use the server. A browser lets any page send requests to the user's own machine, and
/// lets one whose name was pointed at that machine read the replies too.
struct OriginPolicy {
    using Names = std::set<std::string, std::less<>>;

    /// The allowed origins besides the server's own, in lower case: `https://app.example`, `localhost` for
    /// any on this machine, or `*`.
    Names allowed;
    Names
        hosts;  ///< Other names of the server than those of loopback, in lower case and with no port; or `*`.

    // The CORS headers for an allowed origin.
    std::string methods = "GET, POST, PUT, DELETE, OPTIONS";
    std::string headers = "*";
    bool allows_credentials = true;

    /// Whether the request comes from no page, from one of the server's, or from one that is allowed.
    [[nodiscard]] bool admits_page(const HttpRequest& request) const;

    /// Whether its `Host` is absent, or a name by which a server on loopback is meant to be reached.
    [[nodiscard]] bool admits_host(const HttpRequest& request) const;

    /// The CORS headers of its reply. Those that permit anything are only for a page that is allowed.
    [[nodiscard]] std::map<std::string, std::string> headers_for(const HttpRequest& request) const;
};

/// Whether a program on this machine has sent the request by itself: no proxy has forwarded it, and no page
/// of another origin has made it. `address` is the client's, and is empty on a Unix socket.
bool is_from_this_machine(const HttpRequest& request, std::string_view address);

/// Whether only this machine can reach a server that listens on `host`.
bool is_loopback(const std::string& host);

}  // namespace reprise::server
