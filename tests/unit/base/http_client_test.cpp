#include "base/http_client.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <stdexcept>
#include <thread>

#include "temp_dir.h"

namespace reprise {
namespace {

using Cause = HttpClient::Failure::Cause;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

/// A server on a Unix socket that answers each request with the request's own text. A path that starts with
/// "/to/" is redirected to "http://" and the rest of that path.
class HttpClientTest : public testing::Test {
protected:
    void SetUp() override {
        sockaddr_un address{.sun_family = AF_UNIX};
        ASSERT_LT(path_.size(), sizeof address.sun_path);
        path_.copy(address.sun_path, path_.size());
        ASSERT_EQ(bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
        ASSERT_EQ(listen(listener_, 4), 0);
        server_ = std::jthread([this] {
            for (int peer = 0; (peer = accept(listener_, nullptr, nullptr)) >= 0; close(peer)) answer(peer);
        });
    }

    void TearDown() override {
        shutdown(listener_, SHUT_RDWR);
        server_ = {};
        close(listener_);
    }

    [[nodiscard]] HttpClient::Options options() const { return {.uses_proxy = false, .unix_socket = path_}; }

    /// The request as the server saw it.
    static std::string echo(HttpClient& client, HttpClient::Request request) {
        std::string body;
        request.on_body = [&](std::string_view bytes) {
            body += bytes;
            return true;
        };
        EXPECT_FALSE(client.perform(std::move(request)));
        return body;
    }

    static std::optional<Cause> cause_of(HttpClient& client, HttpClient::Request request) {
        return client.perform(std::move(request)).transform([](const auto& failure) {
            return failure.cause;
        });
    }

private:
    static bool is_whole(const std::string& request) {
        const size_t head = request.find("\r\n\r\n");
        if (head == std::string::npos) return false;
        const size_t length = request.find("Content-Length:");
        return length > head || request.size() >= head + 4 + std::stoul(request.substr(length + 15));
    }

    static void answer(int peer) {
        std::string request;
        for (std::array<char, 4096> block{}; !is_whole(request);) {
            const ssize_t count = read(peer, block.data(), block.size());
            if (count <= 0) return;
            request.append(block.data(), static_cast<size_t>(count));
        }
        const std::string status =
            request.starts_with("GET /to/")
                ? "302 Found\r\nLocation: http://" + request.substr(8, request.find(" HTTP") - 8)
                : "200 OK";
        const std::string response =
            fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nRetry-After: 7\r\nContent-Length: {}\r\n\r\n{}",
                        status, request.size(), request.starts_with("HEAD") ? "" : request);
        send(peer, response.data(), response.size(), MSG_NOSIGNAL);
    }

    TempDir folder_;
    std::string path_ = folder_.path() / "socket";
    int listener_ = socket(AF_UNIX, SOCK_STREAM, 0);
    std::jthread server_;
};

TEST_F(HttpClientTest, NothingOfOneRequestLeaksIntoTheNext) {
    HttpClient client(options());
    EXPECT_THAT(echo(client, {.url = "http://a/", .headers = {"X-One: 1", "X-Two: 2"}, .range_start = 5}),
                AllOf(HasSubstr("X-One: 1\r\nX-Two: 2"), HasSubstr("Range: bytes=5-")));
    EXPECT_EQ(echo(client, {.method = "HEAD", .url = "http://a/"}), "");
    const std::string_view text = "hello";
    EXPECT_THAT(echo(client, {.method = "PUT", .url = "http://a/", .body = std::as_bytes(std::span(text))}),
                AllOf(StartsWith("PUT /"), EndsWith("\r\n\r\nhello"), Not(HasSubstr("Range"))));
    EXPECT_THAT(echo(client, {.url = "http://a/"}),
                AllOf(StartsWith("GET /"), Not(HasSubstr("X-One")), Not(HasSubstr("Content-Length"))));
    EXPECT_THAT(echo(client, {.method = "PUT", .url = "http://a/", .body = std::span<const std::byte>()}),
                HasSubstr("Content-Length: 0"));
    EXPECT_EQ(client.status(), 200);
    EXPECT_EQ(client.header("connection"), "close");
    EXPECT_EQ(client.header("Link"), "");
    EXPECT_EQ(client.retry_after().count(), 7);
}

TEST_F(HttpClientTest, FollowsRedirectsOnlyIfAskedAndKeepsTheTokenToItsOrigin) {
    HttpClient plain(options());
    echo(plain, {.url = "http://a/to/a/"});
    EXPECT_EQ(plain.status(), 302);

    HttpClient::Options following = options();
    following.max_redirects = 1;
    HttpClient client(following);
    const auto via = [&](const std::string& origin) {
        return echo(client, {.url = "http://a/to/" + origin + "/end", .headers = {"Authorization: secret"}});
    };
    EXPECT_THAT(via("a"), AllOf(StartsWith("GET /end"), HasSubstr("secret")));
    EXPECT_THAT(via("b"), AllOf(StartsWith("GET /end"), Not(HasSubstr("secret"))));
    EXPECT_THAT(via("a:81"), AllOf(StartsWith("GET /end"), Not(HasSubstr("secret"))));
    EXPECT_EQ(cause_of(client, {.url = "http://a/to/a/to/a/"}), Cause::bad_url);
}

TEST_F(HttpClientTest, SpeaksOnlyTheSchemesThatAreAllowed) {
    HttpClient client(options());
    EXPECT_EQ(cause_of(client, {.url = "http://a/"}), std::nullopt);
    EXPECT_EQ(cause_of(client, {.url = "gopher://a/"}), Cause::bad_url);
    HttpClient::Options strict = options();
    strict.is_https_only = true;
    HttpClient secure(strict);
    EXPECT_EQ(cause_of(secure, {.url = "http://a/"}), Cause::bad_url);
}

TEST_F(HttpClientTest, ACallbackMayAbortOrThrowAndTheClientStillWorks) {
    HttpClient client(options());
    EXPECT_EQ(cause_of(client, {.url = "http://a/", .on_body = [](std::string_view) { return false; }}),
              Cause::aborted);
    EXPECT_EQ(cause_of(client, {.url = "http://a/", .on_progress = [] { return false; }}), Cause::aborted);
    const auto fail = [](std::string_view) -> bool { throw std::out_of_range("callback"); };
    EXPECT_THROW(cause_of(client, {.url = "http://a/", .on_body = fail}), std::out_of_range);
    EXPECT_THAT(echo(client, {.url = "http://a/"}), StartsWith("GET /"));
}

TEST(Url, IsSplitIntoItsParts) {
    const Url url = Url::parse("rediss://me:p%40ss@[::1]:7/3?q#f", Url::Scheme::any).value_or(Url());
    EXPECT_THAT(url, testing::FieldsAre("me", "p@ss", "[::1]", "7", "/3", "q", "f"));
    EXPECT_FALSE(Url::parse("rediss://host", Url::Scheme::known_or_absent));
    EXPECT_FALSE(Url::parse("host/path", Url::Scheme::any));
    EXPECT_EQ(Url::parse("host/path", Url::Scheme::known_or_absent).value_or(Url()).host, "host");
}

TEST(Url, EncodingKeepsOnlyWhatItIsTold) {
    EXPECT_EQ(url_encode("a b/\u00e9.Z9", "/"), "a%20b/%C3%A9%2EZ9");
    EXPECT_EQ(url_decode("a%20b/%C3%A9%2EZ9+"), "a b/\u00e9.Z9+");
}

}  // namespace
}  // namespace reprise
