#pragma once

#include <hiredis/hiredis.h>

#include <cstddef>
#include <exception>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/http_client.h"
#include "cache/remote/bucket.h"
#include "cache/remote/redis_address.h"

namespace reprise::remote {

/// Commands that are sent without waiting for each other's replies.
class Pipeline {
public:
    void add(std::initializer_list<std::string_view> words);

    [[nodiscard]] size_t size() const { return ends_.size(); }

    /// The first `count` commands, as they are sent.
    [[nodiscard]] std::string_view bytes(size_t count) const {
        return std::string_view(bytes_).substr(0, count == 0 ? 0 : ends_[count - 1]);
    }

private:
    std::string bytes_;
    std::vector<size_t> ends_;
};

/// One connection to Valkey or Redis. hiredis encodes and parses the protocol. libcurl provides the socket,
/// because its TLS verifies the host name, unlike that of hiredis, and its DNS lookups can time out. Discard
/// the connection after a RemoteError.
class RedisConnection {
public:
    struct Handlers {
        /// Gets every reply, errors too, with the index of its command.
        std::function<void(size_t, const redisReply&)> on_reply;

        /// If set, gets string replies in place of `on_reply`, without a copy.
        Bucket::Sink on_string;

        size_t window = SIZE_MAX;  ///< The most commands in flight.
    };

    /// Connects, logs in and selects the database.
    RedisConnection(const RedisAddress& address, const Timeout& timeout);
    RedisConnection(const RedisConnection&) = delete;
    RedisConnection& operator=(const RedisConnection&) = delete;
    ~RedisConnection() = default;

    void exchange(const Pipeline& pipeline, const Handlers& handlers, const Timeout& timeout);

    /// Whether the last exchange found the connection closed before any reply, as after a server restart or
    /// an idle timeout.
    [[nodiscard]] bool was_stale() const { return is_closed_ && answered_ == 0; }

private:
    static void* make_string(const redisReadTask* task, char* text, size_t size) noexcept;
    size_t send(std::string_view bytes);
    bool receive();
    void deliver();
    [[noreturn]] void fail_closed();

    HttpClient socket_;
    std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
    redisReplyObjectFunctions* default_functions_;
    redisReplyObjectFunctions functions_;
    std::vector<char> buffer_;
    const Handlers* handlers_ = nullptr;
    std::exception_ptr handler_failure_;
    size_t expected_ = 0;
    size_t answered_ = 0;
    bool is_closed_ = false;
    const char* tls_advice_ =
        "";  ///< For a failure before the first reply, which is how TLS refuses a client.
};

}  // namespace reprise::remote
