#include "server/http/server.h"

#define CPPHTTPLIB_OPENSSL_SUPPORT
#define CPPHTTPLIB_ZLIB_SUPPORT
#define CPPHTTPLIB_HEADER_MAX_LENGTH 32'768  // Single sign-on proxies pass tokens and cookies of over 8 KiB.
#include <fmt/format.h>
#include <httplib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <future>
#include <list>
#include <mutex>
#include <regex>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "documents/extract/text.h"
#include "server/documents/document_export.h"
#include "server/http/errors.h"
#include "server/ollama/probes.h"
#include "server/page/page.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

constexpr size_t kMaxConnections = 1024;
constexpr std::chrono::seconds kIdleTime{5};

/// A request holds its thread until it is answered, so in a pool /health would wait behind those that are
/// queued for the model. Only the accepting thread calls this.
class ThreadPerConnection : public httplib::TaskQueue {
public:
    bool enqueue(std::function<void()> connection) override {
        running_.remove_if([](const std::future<void>& one) {
            return one.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
        });
        if (running_.size() >= kMaxConnections) return false;
        try {
            running_.push_back(std::async(std::launch::async, std::move(connection)));
            return true;
        } catch (const std::system_error&) {
            return false;  // Out of threads: this connection is closed, and the others go on.
        }
    }

    void shutdown() override { running_.clear(); }

private:
    std::list<std::future<void>> running_;
};

/// Converts everything but the body, and takes the server's `prefix` off the path.
HttpRequest translate(const httplib::Request& request, std::string_view prefix) {
    const std::string type = request.get_header_value("Content-Type");
    HttpRequest made{.path = request.path.substr(request.path.starts_with(prefix) ? prefix.size() : 0),
                     .id = request.matches.size() > 1 ? request.matches.str(1) : "",
                     .inner_id = request.matches.size() > 2 ? request.matches.str(2) : "",
                     .query = {request.params.begin(), request.params.end()},
                     .content_type = in_lower_case(type.substr(0, type.find_first_of("; "))),
                     .connected = [&request] { return !request.is_connection_closed(); }};
    for (const auto& [name, value] : request.headers) made.headers.emplace(in_lower_case(name), value);
    return made;
}

size_t max_body_bytes(const httplib::Request& request) {
    const bool is_import = request.method == "POST" && request.path.contains("/v1/documents/") &&
                           request.get_param_value("action") == "import";
    return is_import ? kMaxExportBytes : documents::kMaxFileBytes;
}

/// Reads into `form` if the body is a multipart form, and otherwise into `body`. If it does not arrive in
/// full or is too large, this sets the response's status and returns false.
bool read_body(const httplib::Request& request, const httplib::ContentReader& read, std::string& body,
               std::map<std::string, FormField>& form, httplib::Response& response) {
    body.reserve(request.get_header_value_u64("Content-Length"));
    const size_t limit = max_body_bytes(request);
    size_t received = 0;
    std::string* content = &body;
    const auto start_field = [&](const httplib::FormData& head) {
        content = &(form[head.name] = {.filename = head.filename, .content_type = head.content_type}).content;
        return true;
    };
    // What is past the limit is read too, as a client that is still sending would miss the refusal.
    const auto append = [&](const char* data, size_t size) {
        received += size;
        if (received <= limit) content->append(data, size);
        return true;
    };
    const bool is_whole = request.is_multipart_form_data() ? read(start_field, append) : read(append);
    if (received > limit) response.status = httplib::PayloadTooLarge_413;
    return is_whole && received <= limit;
}

void send(HttpResponse reply, httplib::Response& response) {
    response.status = reply.status;
    for (const auto& [name, value] : reply.headers) response.set_header(name, value);
    if (reply.status == httplib::ServiceUnavailable_503) response.set_header("Retry-After", "1");
    if (reply.status == httplib::Unauthorized_401) response.set_header("WWW-Authenticate", "Bearer");
    if (!reply.events && !reply.large_json) {
        response.set_content(std::move(reply.json), reply.content_type);
        return;
    }
    const auto shared = std::make_shared<HttpResponse>(std::move(reply));  // httplib copies its callbacks.
    response.set_header("Cache-Control", "no-cache");
    const std::string type = shared->events ? shared->stream_type : shared->content_type;
    response.set_chunked_content_provider(type, [shared](size_t, httplib::DataSink& client) {
        bool written = true;
        // To httplib, an empty write is the end of the stream.
        auto& write_body = shared->events ? shared->events : shared->large_json;
        write_body({.write =
                        [&](std::string_view text) {
                            written &= text.empty() || client.write(text.data(), text.size());
                        },
                    .connected = [&] { return written && client.is_writable(); }});
        client.done();
        return written;
    });
}

/// After a POST or DELETE that states no length, httplib would take the connection's next request for its
/// body.
void state_empty_body(const httplib::Request& request) {
    if (!request.has_header("Content-Length") && !request.has_header("Transfer-Encoding"))
        const_cast<httplib::Request&>(request).set_header("Content-Length", "0");
}

/// With zlib, httplib would compress replies, which only delays them on a local network. It would also
/// inflate the bodies that no route reads, for which no key is asked.
void limit_compression(const httplib::Request& request, const std::string& prefix) {
    httplib::Headers& headers = const_cast<httplib::Request&>(request).headers;
    headers.erase("Accept-Encoding");
    const auto encoding = headers.find("Content-Encoding");
    if (encoding == headers.end()) return;
    encoding->second = in_lower_case(encoding->second);
    const bool is_read = (request.method == "POST" || request.method == "PUT") &&
                         request.path.starts_with(prefix) &&
                         find_route(request.method == "PUT" ? Method::put : Method::post,
                                    request.path.substr(prefix.size())) != nullptr;
    if (!is_read || encoding->second == "identity") headers.erase("Content-Encoding");
}

/// Raises the limit on open files. Each connection takes a descriptor, and the usual limit would leave none
/// for the store.
void allow_many_files() {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 4 * kMaxConnections));
    setrlimit(RLIMIT_NOFILE, &files);
}

/// Gives a body to the refusals that httplib makes by itself.
void explain(const httplib::Request& request, httplib::Response& response, std::string_view prefix) {
    if (!response.body.empty()) return;
    const HttpRequest head = translate(request, prefix);
    if (std::optional<HttpResponse> refusal = ollama::refuse_unserved(head.path)) {
        send(std::move(*refusal), response);
        return;
    }
    std::string message = fmt::format(
        "the request is not valid HTTP, has a header of over {} KiB, or its body did not arrive in full",
        CPPHTTPLIB_HEADER_MAX_LENGTH / 1024);
    if (response.status == httplib::NotFound_404) {
        message = fmt::format("there is no route {} {}", request.method, request.path);
    } else if (response.status == httplib::PayloadTooLarge_413) {
        message = fmt::format("the body is larger than {} MiB: send less", max_body_bytes(request) / kMiB);
    } else if (response.status == httplib::UnsupportedMediaType_415) {
        message = "the body's `Content-Encoding` is not supported: use gzip or deflate, or none";
    } else if (request.has_header("Content-Encoding")) {
        message = "the body is not what its `Content-Encoding` says, or did not arrive in full";
    }
    send(error_response(response.status, message, error_style_for(head)), response);
}

std::unique_ptr<httplib::Server> make_http(const ListenOptions& listening) {
    if (listening.certificate.empty() && listening.private_key.empty())
        return std::make_unique<httplib::Server>();
    if (listening.certificate.empty() || listening.private_key.empty())
        throw Error(ErrorKind::invalid, "--ssl-cert-file and --ssl-key-file go together: give both");
    auto secure =
        std::make_unique<httplib::SSLServer>(listening.certificate.c_str(), listening.private_key.c_str());
    if (secure->is_valid()) return secure;
    throw Error(ErrorKind::invalid,
                fmt::format("cannot use the certificate {} with the key {}: each must be a "
                            "readable PEM file, and they must belong together",
                            listening.certificate.string(), listening.private_key.string()));
}

/// A regular expression for a plain path.
std::string pattern_of(std::string_view path) {
    std::string pattern;
    for (const char letter : path) pattern += letter == '.' ? "\\." : std::string(1, letter);
    return pattern;
}

}  // namespace

class Server::Listener {
public:
    Listener(ListenOptions listening, const Features& features)
        : listening_(std::move(listening)), http_(make_http(listening_)) {
        allow_many_files();
        configure();
        for (const Route& route : routes()) add(route);
        add_root(features.page);
        listening_.is_unix_socket() ? bind_unix_socket() : bind(listening_.host, listening_.port);
        is_on_loopback_ = !listening_.is_unix_socket() && is_loopback(listening_.host);
        listening_.origins.hosts.insert(in_lower_case(listening_.host));
        log_access();
        accepting_ = std::jthread([this] { http_->listen_after_bind(); });
        http_->wait_until_ready();
    }

    [[nodiscard]] const std::string& url() const { return url_; }

    void open(const Services& services) { services_ = &services; }

    void stop_listening() {
        std::call_once(stopped_, [this] {
            http_->stop();
            if (listening_.is_unix_socket()) unlink(listening_.host.c_str());
        });
    }

    void close() {
        stop_listening();
        if (accepting_.joinable()) accepting_.join();
    }

private:
    void log_access() const {
        if (!listening_.keys.is_empty()) {
            log::info("each API key is served as its tenant");
        } else if (is_on_loopback_ || listening_.is_unix_socket()) {
            log::info("clients are served as the tenant {:?}", listening_.tenant);
        } else {
            log::warning(
                "anyone who can reach {} can use the model, and read or delete the documents of the tenant "
                "{:?}: give --api-key",
                url_, listening_.tenant);
        }
    }

    void configure() {
        http_->new_task_queue = [] { return std::make_unique<ThreadPerConnection>().release(); };
        http_->set_tcp_nodelay(true);
        http_->set_payload_max_length(kMaxExportBytes);
        http_->set_default_headers({{"Server", "reprise"}});
        http_->set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
            state_empty_body(request);
            limit_compression(request, listening_.prefix);
            using enum httplib::Server::HandlerResponse;
            return answer_from_head(request, response) ? Handled : Unhandled;
        });
        http_->set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
            explain(request, response, listening_.prefix);
        });
        http_->set_logger([](const httplib::Request& request, const httplib::Response& response) {
            log::debug("{} {:?} {}", request.method, request.path, response.status);
        });
        // The default adds SO_REUSEPORT, under which two servers would share a port and neither would know.
        http_->set_socket_options([this](socket_t socket) {
            httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1);
            if (listening_.shares_port) httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEPORT, 1);
        });
        http_->set_keep_alive_timeout(kIdleTime.count());
        http_->set_read_timeout(listening_.timeout);
        http_->set_write_timeout(listening_.timeout);
    }

    /// The reason to refuse a request from a web page, or null. If there are API keys, the key alone decides.
    [[nodiscard]] const char* reason_to_refuse(const HttpRequest& request) const {
        if (!listening_.keys.is_empty()) return nullptr;
        if (is_on_loopback_ && !listening_.origins.admits_host(request))
            return "the `Host` is no name of this machine: use localhost, or list the name in "
                   "--allowed-hosts";
        if (!listening_.origins.admits_page(request))
            return "a page of another origin may not use this server: list its `Origin` in --cors-origins";
        return nullptr;
    }

    /// Adds the CORS headers to the response. Returns true if the request's headers alone decide the whole
    /// response.
    bool answer_from_head(const httplib::Request& request, httplib::Response& response) const {
        const HttpRequest head = translate(request, listening_.prefix);
        for (const auto& [name, value] : listening_.origins.headers_for(head))
            response.set_header(name, value);
        if (const char* reason = reason_to_refuse(head)) {
            send(error_response(httplib::Forbidden_403, reason, error_style_for(head)), response);
        } else if (request.get_header_value_u64("Content-Length") > max_body_bytes(request)) {
            response.status = httplib::PayloadTooLarge_413;
        } else if (request.method == "OPTIONS") {
            response.status = httplib::OK_200;  // A browser asks this first, and without the key.
        } else {
            return false;
        }
        return true;
    }

    /// Gives `request` its tenant, or else refuses it.
    bool admit(const Route& route, HttpRequest& request, const std::string& address,
               httplib::Response& response) const {
        request.tenant = listening_.tenant;
        if (listening_.keys.is_empty()) {
            const bool is_known = listening_.is_unix_socket() || !address.empty();
            if (is_known && is_from_this_machine(request, address)) request.access = Access::admin;
            return true;
        }
        request.access = listening_.keys.access_of(request);
        request.tenant = listening_.keys.tenant_of(request).value_or(request.tenant);
        if (request.access != Access::none || !route.needs_key) return true;
        send(error_response(httplib::Unauthorized_401,
                            "Invalid API Key: send one of this server's as `Authorization: Bearer KEY` or "
                            "`x-api-key: KEY`",
                            error_style_for(request)),
             response);
        return false;
    }

    void add(const Route& route) {
        const auto without_body = [this, &route](const httplib::Request& request,
                                                 httplib::Response& response) {
            HttpRequest made = translate(request, listening_.prefix);
            made.body = request.body;  // That of a DELETE, which httplib has read.
            if (admit(route, made, request.remote_addr, response)) send(answer(route, made), response);
        };
        // Left to httplib, a body with curl's default content type is taken for a form and cut off at 8 KiB.
        const auto with_body = [this, &route](const httplib::Request& request, httplib::Response& response,
                                              const httplib::ContentReader& read) {
            HttpRequest made = translate(request, listening_.prefix);
            if (!admit(route, made, request.remote_addr, response)) return;
            std::string body;
            if (!read_body(request, read, body, made.form, response)) return;
            made.body = body;
            send(answer(route, made), response);
        };
        const std::string path = pattern_of(listening_.prefix) + route.path;
        switch (route.method) {
            case Method::get:
                http_->Get(path, without_body);
                break;
            case Method::post:
                http_->Post(path, with_body);
                break;
            case Method::put:
                http_->Put(path, with_body);
                break;
            case Method::remove:
                http_->Delete(path, without_body);
                break;
        }
    }

    /// The page shares its address with the greeting by which Ollama's clients know that a server is up.
    void add_root(bool has_page) {
        http_->Get(pattern_of(listening_.prefix) + (has_page ? kPagePaths : "(/?)"),
                   [this, has_page](const httplib::Request& request, httplib::Response& response) {
                       const HttpRequest head = translate(request, listening_.prefix);
                       if (ollama::wants_greeting(head) || (!has_page && request.method == "HEAD")) {
                           send(ollama::greeting(), response);
                       } else if (has_page) {
                           send(get_page(head, listening_.prefix), response);
                       } else {
                           response.status = httplib::NotFound_404;
                       }
                   });
    }

    [[nodiscard]] HttpResponse answer(const Route& route, const HttpRequest& request) const {
        const Services* services = services_;
        try {
            if (services == nullptr) throw Error(ErrorKind::unavailable, "Loading model");
            if (request.content_type == "multipart/form-data" && !route.takes_form)
                throw Error(ErrorKind::invalid,
                            "the body is a multipart form: send the JSON or the file itself");
            return handle(*route.handler, *services, request);
        } catch (const std::exception& failure) {
            return error_response(failure, error_style_for(request));
        }
    }

    void bind_unix_socket() {
        http_->set_address_family(AF_UNIX);
        if (!http_->bind_to_port(listening_.host, /*port=*/1)) {
            throw Error(
                ErrorKind::unavailable,
                fmt::format("cannot listen on {} ({}): check --host, or remove a socket that no server uses",
                            listening_.host, errno_text()));
        }
        url_ = "unix://" + listening_.host;
    }

    void bind(const std::string& host, uint16_t wanted) {
        errno = 0;
        int port = wanted;
        if (wanted == 0) {
            port = http_->bind_to_any_port(host);
        } else if (!http_->bind_to_port(host, wanted)) {
            port = -1;
        }
        if (port < 0 && errno == EADDRINUSE) {
            throw Error(ErrorKind::unavailable,
                        fmt::format("port {} on {} is in use: stop the program that has it, or "
                                    "choose another --port",
                                    wanted, host));
        }
        if (port < 0) {
            const std::string reason = errno == 0 ? "no such address" : errno_text();
            throw Error(ErrorKind::unavailable,
                        fmt::format("cannot listen on {}, port {} ({}): check --host and --port", host,
                                    wanted, reason));
        }
        url_ = fmt::format("{}://{}:{}{}", listening_.certificate.empty() ? "http" : "https",
                           host.contains(':') ? "[" + host + "]" : host, port, listening_.prefix);
    }

    ListenOptions listening_;
    std::unique_ptr<httplib::Server> http_;
    std::string url_;
    bool is_on_loopback_ = false;
    std::atomic<const Services*> services_ = nullptr;
    std::once_flag stopped_;
    std::jthread accepting_;
};

const Route* find_route(Method method, const std::string& path) {
    for (const Route& route : routes()) {
        if (route.method == method && std::regex_match(path, std::regex(route.path))) return &route;
    }
    return nullptr;
}

Server::Server(const ListenOptions& listening, const Features& features)
    : listener_(std::make_unique<Listener>(listening, features)) {}

Server::~Server() {
    close();
}

const std::string& Server::url() const {
    return listener_->url();
}

void Server::open(const Services& services) {
    listener_->open(services);
}

void Server::stop_listening() {
    listener_->stop_listening();
}

void Server::close() {
    listener_->close();
}

}  // namespace reprise::server
