#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "api/backend.h"

namespace reprise::api {

/// Serves the routes over HTTP, with a thread for each connection.
class Server {
public:
    /// Listens at once, and answers 503 until open(). Port zero picks a free one. Throws an Error if the
    /// address cannot be had.
    Server(const std::string& host, uint16_t port);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    ~Server();

    [[nodiscard]] const std::string& url() const;

    /// Starts to answer from `backend`, which must live until close().
    void open(const Backend& backend);

    /// Stops listening and waits for the open requests. Stop the scheduler first, so that they end.
    void close();

private:
    class Listener;
    std::unique_ptr<Listener> listener_;
};

}  // namespace reprise::api
