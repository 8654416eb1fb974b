#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "api/keyring.h"
#include "api/origins.h"

namespace reprise::api {

class Residence;

struct Listening {
    std::string host = "127.0.0.1";  ///< Or the path of a Unix socket, which ends in ".sock".
    uint16_t port = 8080;            ///< Zero picks a free one.
    bool shares_port = false;
    std::string prefix;  ///< Of every route: empty, or a plain path with no slash at its end.
    Keyring keys;        ///< If empty, anyone is served, as one tenant.
    Origins origins;
    bool serves_page = true;
    std::filesystem::path certificate;  ///< With this and its key, the server speaks TLS.
    std::filesystem::path private_key;
    std::chrono::seconds patience{5};  ///< With a client that stalls.
};

/// Serves the routes over HTTP, with a thread for each connection.
class Server {
public:
    /// Listens at once, and answers 503 until open(). Throws an Error if the address cannot be had, or the
    /// certificate cannot be used.
    explicit Server(const Listening& listening);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

    [[nodiscard]] const std::string& url() const;

    /// Starts to answer from `residence`, which must live until close().
    void open(Residence& residence);

    /// Stops listening and waits for the open requests. Stop the residence first, so that they end.
    void close();

private:
    class Listener;
    std::unique_ptr<Listener> listener_;
};

}  // namespace reprise::api
