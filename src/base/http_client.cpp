#include "base/http_client.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <new>
#include <utility>

#include "base/env_var.h"
#include "base/error.h"
#include "base/os/loaded_code.h"

namespace reprise {
namespace {

using CurlString = std::unique_ptr<char, void (*)(void*)>;

// The system's bundle comes first, as it has what an administrator added. The one that was installed with
// libcurl is found from the library's place, since the path in its code is wrong once it has been moved.
std::string default_ca_file() {
    for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                               "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (access(bundle, R_OK) == 0) return bundle;
    }
    const std::filesystem::path own =
        library_path(curl_version_info(CURLVERSION_NOW)).parent_path() / "../ssl/cacert.pem";
    return access(own.c_str(), R_OK) == 0 ? own.native() : "";
}

HttpClient::Failure::Cause cause_of_curl_code(CURLcode code) {
    using Cause = HttpClient::Failure::Cause;
    switch (code) {
        case CURLE_WRITE_ERROR:
        case CURLE_ABORTED_BY_CALLBACK:
            return Cause::aborted;
        case CURLE_OPERATION_TIMEDOUT:
            return Cause::timeout;
        case CURLE_PEER_FAILED_VERIFICATION:
            return Cause::untrusted_server;
        case CURLE_SSL_CACERT_BADFILE:
            return Cause::bad_ca_file;
        case CURLE_UNSUPPORTED_PROTOCOL:
        case CURLE_URL_MALFORMAT:
        case CURLE_TOO_MANY_REDIRECTS:
            return Cause::bad_url;
        default:
            return Cause::network;
    }
}

template <class Value>
Value curl_info(CURL* curl, CURLINFO what) {
    Value value = 0;
    curl_easy_getinfo(curl, what, &value);
    return value;
}

}  // namespace

CaCertificates CaCertificates::from_environment() {
    const std::optional<std::string> named =
        env_var({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"});
    return {.file = named ? *named : default_ca_file(), .folder = env_var({"SSL_CERT_DIR"}).value_or("")};
}

/// An exception must not unwind through libcurl, so these keep it for finish().
struct HttpClient::Callbacks {
    static size_t write(const char* data, size_t /*one*/, size_t size, void* self) noexcept {
        HttpClient& client = *static_cast<HttpClient*>(self);
        try {
            if (!client.request_.on_body || client.request_.on_body({data, size})) return size;
        } catch (...) {
            client.callback_error_ = std::current_exception();
        }
        return CURL_WRITEFUNC_ERROR;
    }

    static int progress(void* self, curl_off_t /*to_receive*/, curl_off_t /*received*/,
                        curl_off_t /*to_send*/, curl_off_t /*sent*/) noexcept {
        HttpClient& client = *static_cast<HttpClient*>(self);
        try {
            if (!client.request_.on_progress || client.request_.on_progress()) return 0;
        } catch (...) {
            client.callback_error_ = std::current_exception();
        }
        return 1;
    }
};

HttpClient::HttpClient(const Options& options)
    : error_buffer_(CURL_ERROR_SIZE, '\0'),
      headers_(nullptr, curl_slist_free_all),
      handle_(curl_easy_init(), curl_easy_cleanup) {
    CURL* curl = handle_.get();
    if (curl == nullptr) throw Error(ErrorKind::internal, "libcurl failed to start");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Or a timeout would still wait for a hung DNS lookup.
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error_buffer_.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Callbacks::write);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Callbacks::progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, this);

    const auto& [ca_file, ca_folder] = options.certificates;
    if (!ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file.c_str());
    if (!ca_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, ca_folder.c_str());
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, options.is_https_only ? "https" : "http,https");
    if (options.max_redirects > 0) {
        curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
        curl_easy_setopt(curl, CURLOPT_MAXREDIRS, static_cast<long>(options.max_redirects));
    }
    if (!options.uses_proxy) curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (!options.unix_socket.empty())
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, options.unix_socket.c_str());
    if (options.keeps_dot_segments) curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(options.connect_timeout.count()));
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(options.total_timeout.count()));
    if (options.idle_timeout.count() > 0) {
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
        curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(options.idle_timeout.count()));
    }
    if (options.buffer_bytes > 0) {
        curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, static_cast<long>(options.buffer_bytes));
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, static_cast<long>(options.buffer_bytes));
    }
}

std::optional<HttpClient::Failure> HttpClient::perform(Request request) {
    prepare(std::move(request));
    return finish(curl_easy_perform(handle_.get()));
}

// The handle keeps its options from one request to the next, so this sets each of them every time.
void HttpClient::prepare(Request request) {
    request_ = std::move(request);
    CURL* curl = handle_.get();
    headers_.reset();
    for (const std::string& line : request_.headers) {
        curl_slist* head = curl_slist_append(headers_.get(), line.c_str());
        if (head == nullptr) throw std::bad_alloc();
        if (!headers_) headers_.reset(head);
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(curl, CURLOPT_URL, request_.url.c_str());
    const std::string range = fmt::format("{}-", request_.range_start);
    curl_easy_setopt(curl, CURLOPT_RANGE, request_.range_start > 0 ? range.c_str() : nullptr);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, request_.on_progress ? 0L : 1L);

    // Given a null pointer for an empty body, libcurl would read the body from standard input.
    const std::span<const std::byte> body = request_.body.value_or(std::span<const std::byte>());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.empty() ? static_cast<const void*>("") : body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
    if (!request_.body) curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_NOBODY, std::string_view(request_.method) == "HEAD" ? 1L : 0L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request_.method);
}

std::optional<HttpClient::Failure> HttpClient::finish(int code) {
    request_ = {};  // Its callbacks may refer to the caller's stack.
    if (callback_error_) std::rethrow_exception(std::exchange(callback_error_, nullptr));
    const auto result = static_cast<CURLcode>(code);
    if (result == CURLE_OK) return std::nullopt;
    const char* summary = curl_easy_strerror(result);
    std::string detail = error_buffer_.substr(0, error_buffer_.find('\0'));
    detail.erase(detail.find_last_not_of(" \t\r\n") + 1);
    if (detail.empty()) detail = summary;
    return Failure{.cause = cause_of_curl_code(result), .summary = summary, .detail = std::move(detail)};
}

int HttpClient::status() const {
    return static_cast<int>(curl_info<long>(handle_.get(), CURLINFO_RESPONSE_CODE));
}

std::string HttpClient::header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(handle_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                           : "";
}

std::chrono::seconds HttpClient::retry_after() const {
    return std::chrono::seconds(curl_info<curl_off_t>(handle_.get(), CURLINFO_RETRY_AFTER));
}

uint64_t HttpClient::bytes_transferred() const {
    return static_cast<uint64_t>(curl_info<curl_off_t>(handle_.get(), CURLINFO_SIZE_UPLOAD_T) +
                                 curl_info<curl_off_t>(handle_.get(), CURLINFO_SIZE_DOWNLOAD_T));
}

std::optional<Url> Url::parse(const std::string& text, Scheme scheme) {
    const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
    const unsigned flags = scheme == Scheme::any ? CURLU_NON_SUPPORT_SCHEME : CURLU_GUESS_SCHEME;
    if (curl_url_set(parsed.get(), CURLUPART_URL, text.c_str(), flags) != CURLUE_OK) return std::nullopt;
    const auto part = [&](CURLUPart which, unsigned decoding = 0) {
        CurlString value(nullptr, curl_free);
        curl_url_get(parsed.get(), which, std::out_ptr(value), decoding);
        return std::string(value ? value.get() : "");
    };
    Url url{.user = part(CURLUPART_USER, CURLU_URLDECODE),
            .password = part(CURLUPART_PASSWORD, CURLU_URLDECODE),
            .host = part(CURLUPART_HOST),
            .port = part(CURLUPART_PORT),
            .path = part(CURLUPART_PATH),
            .query = part(CURLUPART_QUERY),
            .fragment = part(CURLUPART_FRAGMENT)};
    if (url.host.empty()) return std::nullopt;
    return url;
}

std::string url_encode(std::string_view text, std::string_view kept) {
    std::string encoded;
    for (const char c : text) {
        if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || kept.contains(c)) {
            encoded += c;
        } else {
            encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
        }
    }
    return encoded;
}

std::string url_decode(const std::string& text) {
    int size = 0;
    const CurlString bytes(curl_easy_unescape(nullptr, text.c_str(), 0, &size), curl_free);
    if (!bytes) throw std::bad_alloc();
    return {bytes.get(), static_cast<size_t>(size)};
}

}  // namespace reprise
