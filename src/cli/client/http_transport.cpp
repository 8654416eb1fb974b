#include "cli/client/http_transport.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/os/machine.h"
#include "hub/text.h"

namespace reprise::cli {
namespace {

constexpr std::chrono::seconds kConnectTimeout{10};

/// The largest document, with each of its bytes escaped.
constexpr size_t kLargestReply = 512 * kMiB;

constexpr std::string_view kUnixScheme = "unix://";

/// SDKs are given a server's address with /v1 at its end, and people paste that.
std::string root_of(std::string url) {
    if (url.starts_with(kUnixScheme)) return "http://localhost";
    while (url.ends_with('/')) url.pop_back();
    if (url.ends_with("/v1")) url.resize(url.size() - 3);
    return url;
}

HttpClient::Options client_options(const std::string& url) {
    const std::optional<Url> root = Url::parse(root_of(url), Url::Scheme::known_or_absent);
    if (!root || url == kUnixScheme)
        throw Error(ErrorKind::invalid, "--url must be a server's address, such as http://127.0.0.1:8080");
    // A proxy cannot reach this machine's loopback, and should not see its documents.
    const bool is_local = root->host == "localhost" || root->host == "127.0.0.1" || root->host == "[::1]";
    return {.certificates = {.file = CaCertificates::from_environment().file},
            .uses_proxy = !is_local,
            .unix_socket = url.starts_with(kUnixScheme) ? url.substr(kUnixScheme.size()) : "",
            .keeps_dot_segments = true,  // ".." is a valid id.
            .connect_timeout = kConnectTimeout};
}

const char* name_of(server::Method method) {
    if (method == server::Method::get) return "GET";
    if (method == server::Method::put) return "PUT";
    return method == server::Method::remove ? "DELETE" : "POST";
}

std::string target_of(const ApiCall& call) {
    std::string target = call.path + url_encode(call.id, "-_");
    for (char separator = '?'; const auto& [name, value] : call.query)
        target += fmt::format("{}{}={}", std::exchange(separator, '&'), name, url_encode(value, "-_"));
    return target;
}

[[noreturn]] void fail_to_reach(const HttpClient::Failure& failure) {
    const char* advice = failure.cause == HttpClient::Failure::Cause::untrusted_server
                             ? "set SSL_CERT_FILE to the certificates that you trust"
                             : "check --url, and that `reprise serve` is running";
    throw Error(ErrorKind::unavailable,
                fmt::format("no answer from the server ({}): {}", failure.detail, advice));
}

}  // namespace

HttpTransport::HttpTransport(const std::string& url, const std::string& key)
    : root_(root_of(url)), client_(client_options(url)) {
    if (std::ranges::any_of(key, hub::is_control))
        throw Error(ErrorKind::invalid, "--api-key must hold no control character");
    if (!key.empty()) headers_.emplace("Authorization", "Bearer " + key);
}

ApiReply HttpTransport::exchange(const ApiCall& call, const server::ResponseSink& events) {
    std::string body;
    const auto on_body = [&](std::string_view bytes) {
        if (client_.header("Content-Type").starts_with("text/event-stream")) {
            events.write(bytes);
        } else {
            body += bytes;
        }
        return body.size() <= kLargestReply;
    };
    HttpClient::Request request{.method = name_of(call.method),
                                .url = root_ + target_of(call),
                                .headers = {"Content-Type: application/json"},
                                .on_body = on_body,
                                .on_progress = [&] { return events.connected(); }};
    for (const server::HttpRequest::Texts& headers : {headers_, call.headers}) {
        for (const auto& [name, value] : headers)
            request.headers.push_back(fmt::format("{}: {}", name, value));
    }
    if (!call.body.empty()) request.body = std::as_bytes(std::span(call.body));
    if (const std::optional<HttpClient::Failure> failure = client_.perform(std::move(request)))
        fail_to_reach(*failure);
    return {.status = client_.status(), .body = std::move(body)};
}

}  // namespace reprise::cli
