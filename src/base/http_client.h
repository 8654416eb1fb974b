#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct curl_slist;  // NOLINT(readability-identifier-naming): libcurl names it.

namespace reprise {

/// The certificate authorities to trust. If both are empty, libcurl uses the bundle that it was built with.
struct CaCertificates {
    std::string file;
    std::string folder;

    /// Those that SSL_CERT_FILE, its aliases and SSL_CERT_DIR name, or else the system's bundle.
    static CaCertificates from_environment();
};

/// One libcurl handle: HTTP and HTTPS requests, one at a time, on connections that stay open between them. It
/// belongs to one thread at a time. It never retries, and no status counts as a failure.
class HttpClient {
public:
    /// A timeout of zero means libcurl's default: five minutes to connect, and no other limit.
    struct Options {
        CaCertificates certificates;
        bool is_https_only = false;  ///< Also for redirects.

        /// Zero follows none. The Authorization header is dropped when one changes the scheme, host or port.
        int max_redirects = 0;

        bool uses_proxy = true;           ///< The one that `https_proxy` and its like name, if any.
        std::string unix_socket;          ///< If set, connects to this path, whatever the URL's host.
        bool keeps_dot_segments = false;  ///< Sends "/../" in a path as it is.
        std::chrono::milliseconds connect_timeout{};
        std::chrono::seconds idle_timeout{};   ///< Without a byte sent or received.
        std::chrono::seconds total_timeout{};  ///< For a whole request, redirects included.
        size_t buffer_bytes = 0;               ///< For each direction. Zero for libcurl's default.
    };

    /// A callback that returns false aborts the request. One that throws aborts it too, and the exception
    /// reaches the caller of perform() or finish().
    struct Request {
        const char* method = "GET";
        std::string url;
        std::vector<std::string> headers;                ///< Each as "Name: value".
        std::optional<std::span<const std::byte>> body;  ///< Not copied, so it must outlive the request.
        uint64_t range_start = 0;                        ///< If not zero, asks for the bytes from here on.

        /// Gets each piece of the response's body, and may call status() and header(). If empty, the body is
        /// discarded.
        std::function<bool(std::string_view)> on_body;

        /// Is called at least once a second, also while the server is silent.
        std::function<bool()> on_progress;
    };

    struct Failure {
        enum class Cause : uint8_t {
            aborted,  ///< By a callback.
            timeout,
            untrusted_server,
            bad_ca_file,
            bad_url,  ///< It is malformed, has a scheme that is not allowed, or redirects too often.
            network,  ///< Anything else.
        };
        Cause cause = Cause::network;
        std::string summary;  ///< A fixed text, which is safe to show to anyone.
        std::string detail;   ///< May name the host or a file.
    };

    /// Throws an `internal` Error if libcurl cannot start.
    explicit HttpClient(const Options& options);
    HttpClient(const HttpClient&) = delete;
    HttpClient& operator=(const HttpClient&) = delete;
    ~HttpClient() = default;

    /// Blocks until the request ends. Returns nothing if a whole response arrived.
    [[nodiscard]] std::optional<Failure> perform(Request request);

    // The two halves of perform(), for a caller that runs handle() in a multi handle between them. `code` is
    // the CURLcode with which the transfer ended.
    void prepare(Request request);
    [[nodiscard]] std::optional<Failure> finish(int code);

    /// The `CURL*`, for what this class does not cover.
    [[nodiscard]] void* handle() const { return handle_.get(); }

    // These describe the response in progress or the last one, after any redirects.
    [[nodiscard]] int status() const;
    [[nodiscard]] std::string header(const char* name) const;  ///< Empty if it is absent.
    [[nodiscard]] std::chrono::seconds retry_after() const;    ///< Zero if the server did not say.
    [[nodiscard]] uint64_t bytes_transferred() const;          ///< Of both bodies.

private:
    struct Callbacks;

    Request request_;
    std::exception_ptr callback_error_;
    std::string error_buffer_;
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_;
    std::unique_ptr<void, void (*)(void*)> handle_;  ///< Last, since it points to the others.
};

/// The parts of a URL. An absent one is empty. The user and the password are percent-decoded.
struct Url {
    enum class Scheme : uint8_t {
        known_or_absent,  ///< As HttpClient reads a URL: "host:8080" means HTTP.
        any,              ///< It must be there, but may be one that libcurl does not speak, such as redis.
    };

    /// Nothing if `text` is malformed or has no host.
    static std::optional<Url> parse(const std::string& text, Scheme scheme);

    std::string user;
    std::string password;
    std::string host;  ///< An IPv6 address keeps its brackets.
    std::string port;
    std::string path;
    std::string query;
    std::string fragment;
};

/// Writes as %XX every byte but ASCII letters, digits and those in `kept`.
std::string url_encode(std::string_view text, std::string_view kept);
std::string url_decode(const std::string& text);

}  // namespace reprise
