#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "server/http/api_keys.h"
#include "server/http/origins.h"
#include "server/routes.h"

namespace reprise::server {

struct ListenOptions {
    std::string host = "127.0.0.1";  ///< Or the path of a Unix socket, which ends in ".sock".
    uint16_t port = 8080;            ///< Zero picks a free one.
    bool shares_port = false;
    std::string prefix;  ///< Goes before every route: empty, or a plain path with no trailing slash.
    ApiKeys keys;        ///< If empty, anyone is served, as `tenant`.
    std::string tenant = HttpRequest().tenant;
    OriginPolicy origins;
    std::filesystem::path certificate;  ///< With this and its key, the server speaks TLS.
    std::filesystem::path private_key;
    std::chrono::seconds timeout{5};  ///< For reading from or writing to a client that stalls.

    [[nodiscard]] bool is_unix_socket() const { return host.ends_with(".sock"); }

    /// Whether other machines may be able to connect.
    [[nodiscard]] bool is_beyond_loopback() const { return !is_unix_socket() && !is_loopback(host); }
};

/// The route that a server without a prefix would give a request to, or null.
const Route* find_route(Method method, const std::string& path);

/// Serves the routes over HTTP, with a thread for each connection.
class Server {
public:
    /// Listens at once, and answers 503 until open(). Throws an Error if the address cannot be had, or the
    /// certificate cannot be used.
    Server(const ListenOptions& listening, const Features& features);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

    [[nodiscard]] const std::string& url() const;

    /// Starts to answer from `services`, which must live until close().
    void open(const Services& services);

    /// Closes the listening socket, and returns at once. Any thread may call.
    void stop_listening();

    /// Stops listening, and waits until every connection has ended, which a client can put off. Stop the
    /// model manager first, so that the open requests end.
    void close();

private:
    class Listener;
    std::unique_ptr<Listener> listener_;
};

}  // namespace reprise::server
