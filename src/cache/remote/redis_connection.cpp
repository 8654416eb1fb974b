#include "cache/remote/redis_connection.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <utility>

namespace reprise::remote {
namespace {

constexpr size_t kBufferBytes = size_t{256} * 1024;
constexpr int kPollMs = 25;

[[noreturn]] void fail(const std::string& why) {
    throw RemoteError(RemoteError::Cause::outage, why);
}

redisReader* make_reader() {
    redisReader* reader = redisReaderCreate();
    if (reader == nullptr) throw std::bad_alloc();
    return reader;
}

}  // namespace

void Pipeline::add(std::initializer_list<std::string_view> words) {
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
    for (const std::string_view word : words) {
        starts.push_back(word.empty() ? "" : word.data());
        sizes.push_back(word.size());
    }
    std::unique_ptr<char, void (*)(char*)> command(nullptr, redisFreeCommand);
    const long long size = redisFormatCommandArgv(std::out_ptr(command), static_cast<int>(words.size()),
                                                  starts.data(), sizes.data());
    if (size < 0) throw std::bad_alloc();
    bytes_.append(command.get(), static_cast<size_t>(size));
    ends_.push_back(bytes_.size());
}

RedisConnection::RedisConnection(const RedisAddress& address, const Timeout& timeout)
    : socket_({.certificates = address.authorities, .uses_proxy = false, .connect_timeout = timeout.idle}),
      reader_(make_reader(), redisReaderFree),
      default_functions_(reader_->fn),
      functions_(*reader_->fn),
      buffer_(kBufferBytes) {
    functions_.createString = make_string;
    reader_->fn = &functions_;
    reader_->privdata = this;
    reader_->maxbuf = 16 * kBufferBytes;  // A smaller one would be freed and grown again for each page.

    // The scheme only chooses TLS: nothing of HTTP is sent.
    const std::string url =
        fmt::format("{}://{}:{}", address.uses_tls ? "https" : "http", address.host, address.port);
    curl_easy_setopt(socket_.handle(), CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(socket_.handle(), CURLOPT_SSL_ENABLE_ALPN, 0L);
    if (!address.certificate_file.empty()) {
        curl_easy_setopt(socket_.handle(), CURLOPT_SSLCERT, address.certificate_file.c_str());
        if (!address.key_file.empty())
            curl_easy_setopt(socket_.handle(), CURLOPT_SSLKEY, address.key_file.c_str());
        // Even if it is empty, or OpenSSL would ask for it at the terminal.
        curl_easy_setopt(socket_.handle(), CURLOPT_KEYPASSWD, address.key_password.c_str());
        tls_advice_ = ": check that it trusts the client certificate";
    } else if (address.uses_tls) {
        tls_advice_ =
            ": if it wants a client certificate, add ?ssl_certfile=FILE&ssl_keyfile=FILE to the URL";
    }
    socket_.prepare({.url = url});
    const CURLcode code = curl_easy_perform(socket_.handle());
    // libcurl reports a key that it cannot load as a bad argument.
    if (code == CURLE_SSL_CERTPROBLEM || code == CURLE_BAD_FUNCTION_ARGUMENT)
        fail("the client certificate does not load: check ssl_certfile, ssl_keyfile and ssl_password");
    if (const std::optional<HttpClient::Failure> failure = socket_.finish(code)) fail(failure->summary);

    Pipeline handshake;
    if (!address.user.empty()) {
        handshake.add({"AUTH", address.user, address.password});
    } else if (!address.password.empty()) {
        handshake.add({"AUTH", address.password});
    }
    const size_t logins = handshake.size();
    if (!address.database.empty()) handshake.add({"SELECT", address.database});
    const auto check = [&](size_t command, const redisReply& reply) {
        // The server's error message may quote the command, and so the password.
        if (reply.type == REDIS_REPLY_ERROR)
            fail(command < logins ? "it refuses the user or the password"
                                  : "it refuses the database's number");
    };
    exchange(handshake, {.on_reply = check}, timeout);
}

void RedisConnection::exchange(const Pipeline& pipeline, const Handlers& handlers, const Timeout& timeout) {
    handlers_ = &handlers;
    expected_ = pipeline.size();
    answered_ = 0;
    size_t sent = 0;
    for (Clock::time_point last_progress = Clock::now(); answered_ < pipeline.size();) {
        const std::string_view due =
            pipeline.bytes(answered_ + std::min(handlers.window, pipeline.size() - answered_)).substr(sent);
        const size_t count = due.empty() ? 0 : send(due);
        sent += count;
        const bool made_progress = receive() || count > 0;
        if (made_progress) last_progress = Clock::now();
        if (answered_ < pipeline.size()) timeout.check(last_progress);
        if (made_progress) continue;
        pollfd awaited{.events = static_cast<short>(due.empty() ? POLLIN : POLLIN | POLLOUT)};
        curl_easy_getinfo(socket_.handle(), CURLINFO_ACTIVESOCKET, &awaited.fd);
        ::poll(&awaited, 1, kPollMs);
    }
}

size_t RedisConnection::send(std::string_view bytes) {
    size_t count = 0;
    const CURLcode code = curl_easy_send(socket_.handle(), bytes.data(), bytes.size(), &count);
    if (code != CURLE_OK && code != CURLE_AGAIN) fail_closed();
    return count;
}

/// Reads what has arrived, and delivers whole replies. False if nothing had.
bool RedisConnection::receive() {
    size_t count = 0;
    const CURLcode code = curl_easy_recv(socket_.handle(), buffer_.data(), buffer_.size(), &count);
    if (code == CURLE_AGAIN) return false;
    if (code != CURLE_OK || count == 0) fail_closed();
    tls_advice_ = "";
    if (redisReaderFeed(reader_.get(), buffer_.data(), count) != REDIS_OK) throw std::bad_alloc();
    deliver();
    return true;
}

void RedisConnection::deliver() {
    for (; answered_ < expected_; ++answered_) {
        std::unique_ptr<void, void (*)(void*)> owned(nullptr, freeReplyObject);
        if (redisReaderGetReply(reader_.get(), std::out_ptr(owned)) != REDIS_OK)
            fail("it does not speak the Redis protocol: check the port, and redis:// against rediss://");
        if (handler_failure_) std::rethrow_exception(std::exchange(handler_failure_, nullptr));
        if (!owned) return;
        const auto& reply = *static_cast<const redisReply*>(owned.get());
        if (reply.type != REDIS_REPLY_STRING || !handlers_->on_string) handlers_->on_reply(answered_, reply);
    }
}

void* RedisConnection::make_string(const redisReadTask* task, char* text, size_t size) noexcept {
    auto& self = *static_cast<RedisConnection*>(task->privdata);
    if (task->type == REDIS_REPLY_STRING && task->parent == nullptr && self.handlers_->on_string) {
        try {
            self.handlers_->on_string(self.answered_, std::as_bytes(std::span(text, size)));
        } catch (...) {
            self.handler_failure_ = std::current_exception();  // It must not unwind through hiredis.
        }
        size = 0;
    }
    return self.default_functions_->createString(task, text, size);
}

void RedisConnection::fail_closed() {
    is_closed_ = true;
    fail(fmt::format("it closed the connection{}", tls_advice_));
}

}  // namespace reprise::remote
