#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/os/machine.h"
#include "cli/client/transport.h"
#include "hub/download/settings.h"
#include "hub/text.h"

namespace reprise::cli {
namespace {

constexpr long kConnectSeconds = 10;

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

std::string host_of(const std::string& url) {
    const std::unique_ptr<CURLU, void (*)(CURLU*)> parts(curl_url(), curl_url_cleanup);
    char* host = nullptr;
    if (curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), CURLU_GUESS_SCHEME) != CURLUE_OK ||
        curl_url_get(parts.get(), CURLUPART_HOST, &host, 0) != CURLUE_OK)
        throw Error(ErrorKind::invalid, "--url must be a server's address, such as http://127.0.0.1:8080");
    return std::unique_ptr<char, void (*)(void*)>(host, curl_free).get();
}

const char* name_of(server::Method method) {
    if (method == server::Method::get) return "GET";
    if (method == server::Method::put) return "PUT";
    return method == server::Method::remove ? "DELETE" : "POST";
}

std::string target_of(const Call& call) {
    std::string target = call.path + percent_encoded(call.id);
    for (char separator = '?'; const auto& [name, value] : call.query)
        target += fmt::format("{}{}={}", std::exchange(separator, '&'), name, percent_encoded(value));
    return target;
}

/// Takes the body of one reply.
struct Receiver {
    CURL* curl;
    const server::ResponseSink* events;
    std::string body;

    static size_t receive(const char* data, size_t /*one*/, size_t size, void* self) {
        Receiver& receiver = *static_cast<Receiver*>(self);
        const char* type = nullptr;
        curl_easy_getinfo(receiver.curl, CURLINFO_CONTENT_TYPE, &type);
        if (type != nullptr && std::string_view(type).starts_with("text/event-stream")) {
            receiver.events->write({data, size});
        } else {
            receiver.body.append(data, size);
        }
        return receiver.body.size() <= kLargestReply ? size : CURL_WRITEFUNC_ERROR;
    }

    /// libcurl asks at least once a second, also while the server says nothing.
    static int gives_up(void* self, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/,
                        curl_off_t /*sent*/) {
        return static_cast<Receiver*>(self)->events->connected() ? 0 : 1;
    }
};

class OverHttp final : public Transport {
public:
    OverHttp(const std::string& url, const std::string& key) : root_(root_of(url)) {
        if (!curl_) throw Error(ErrorKind::internal, "libcurl failed to start");
        if (std::ranges::any_of(key, hub::is_control))
            throw Error(ErrorKind::invalid, "--api-key must hold no control character");
        if (!key.empty()) headers_.emplace("Authorization", "Bearer " + key);

        CURL* curl = curl_.get();
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise");
        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
        curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);  // ".." is a valid id.
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
        curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receiver::receive);
        curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Receiver::gives_up);
        curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail_.data());
        if (url.starts_with(kUnixScheme))
            curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, url.substr(kUnixScheme.size()).c_str());
        // A proxy has no way to this machine's loopback, and no business with its documents.
        if (const std::string host = host_of(root_);
            host == "localhost" || host == "127.0.0.1" || host == "[::1]")
            curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
        if (const std::string trusted = hub::HubSettings::from_environment().ca_file; !trusted.empty())
            curl_easy_setopt(curl, CURLOPT_CAINFO, trusted.c_str());
    }

    Reply exchange(const Call& call, const server::ResponseSink& events) override {
        CURL* curl = curl_.get();
        Receiver receiver{.curl = curl, .events = &events};
        const std::unique_ptr<curl_slist, void (*)(curl_slist*)> lines(
            curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
        for (const server::HttpRequest::Texts& headers : {headers_, call.headers}) {
            for (const auto& [name, value] : headers)
                curl_slist_append(lines.get(), fmt::format("{}: {}", name, value).c_str());
        }
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines.get());
        curl_easy_setopt(curl, CURLOPT_URL, (root_ + target_of(call)).c_str());
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body.c_str());
        if (call.body.empty()) curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, name_of(call.method));
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
        curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &receiver);
        if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) fail(code);
        long status = 0;
        curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
        return {.status = static_cast<int>(status), .body = std::move(receiver.body)};
    }

private:
    [[noreturn]] void fail(CURLcode code) const {
        const char* advice = code == CURLE_PEER_FAILED_VERIFICATION
                                 ? "set SSL_CERT_FILE to the certificates that you trust"
                                 : "check --url, and that `reprise serve` is running";
        const std::string reason =
            detail_.front() != '\0' ? hub::trim(detail_.data()) : curl_easy_strerror(code);
        throw Error(ErrorKind::unavailable,
                    fmt::format("no answer from the server ({}): {}", reason, advice));
    }

    std::string root_;
    std::array<char, CURL_ERROR_SIZE> detail_{};
    server::HttpRequest::Texts headers_;
    std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::unique_ptr<Transport> to_server(const std::string& url, const std::string& key) {
    return std::make_unique<OverHttp>(url, key);
}

std::string percent_encoded(std::string_view text) {
    std::string encoded;
    for (const char byte : text) {
        const bool is_plain =
            std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '-' || byte == '_';
        encoded += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
    return encoded;
}

std::string percent_decoded(const std::string& text) {
    int size = 0;
    const std::unique_ptr<char, void (*)(void*)> bytes(curl_easy_unescape(nullptr, text.c_str(), 0, &size),
                                                       curl_free);
    return {bytes.get(), static_cast<size_t>(size)};
}

}  // namespace reprise::cli
