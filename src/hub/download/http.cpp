#include "hub/download/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

using namespace std::chrono_literals;

constexpr int kAttempts = 5;  // In a row, that is, with no new byte between them.
constexpr auto kFirstPause = 250ms;
constexpr auto kLongestPause = 30s;
constexpr size_t kLargestPage = 64 * kMiB;

long info(CURL* curl, CURLINFO what) {
    long value = 0;
    curl_easy_getinfo(curl, what, &value);
    return value;
}

/// Hands on the body of one reply.
struct Receiver {
    CURL* curl;
    const HubClient::Sink* sink;
    uint64_t unwanted;  ///< The bytes to drop if the server ignores our range and sends the whole file.
    std::exception_ptr error;

    static size_t receive(const char* data, size_t /*one*/, size_t size, void* self) noexcept {
        Receiver& receiver = *static_cast<Receiver*>(self);
        const long status = info(receiver.curl, CURLINFO_RESPONSE_CODE);
        if (status != 200 && status != 206) return CURL_WRITEFUNC_ERROR;
        const size_t dropped = status == 200 ? std::min<uint64_t>(receiver.unwanted, size) : 0;
        receiver.unwanted -= dropped;
        try {
            (*receiver.sink)(std::string_view(data, size).substr(dropped));
            return size;
        } catch (...) {
            receiver.error = std::current_exception();  // It must not unwind through libcurl.
            return CURL_WRITEFUNC_ERROR;
        }
    }
};

}  // namespace

struct HubClient::Failure {
    std::string reason;
    ErrorKind fault = ErrorKind::unavailable;
    bool may_pass = false;
};

HubClient::HubClient(HubSettings settings)
    : settings_(std::move(settings)), curl_(curl_easy_init(), curl_easy_cleanup) {
    if (!curl_) throw Error(ErrorKind::internal, "libcurl failed to start");
    if (std::ranges::any_of(settings_.token, is_control)) {
        throw Error(ErrorKind::invalid, "the Hugging Face token holds a control character: check HF_TOKEN");
    }
    CURL* curl = curl_.get();
    const long stall_limit = settings_.stall_limit.count();
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, stall_limit);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_limit);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receiver::receive);
    if (settings_.endpoint.starts_with("https:")) curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https");
    if (!settings_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
    if (!settings_.ca_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());
}

HubClient::Page HubClient::get(const std::string& url, std::string_view subject) {
    Page page;
    const Sink collect = [&](std::string_view bytes) {
        page.body += bytes;
        if (page.body.size() > kLargestPage) {
            throw Error(
                ErrorKind::unavailable,
                fmt::format("cannot download {}: the reply is too large; check HF_ENDPOINT", subject));
        }
    };
    int failures = 0;
    while (const std::optional<Failure> failure = attempt(url, 0, collect)) {
        pause_or_throw(*failure, ++failures, subject);
        page.body.clear();
    }
    curl_header* link = nullptr;
    if (curl_easy_header(curl_.get(), "Link", 0, CURLH_HEADER, -1, &link) == CURLHE_OK) {
        page.next = next_link(link->value);
    }
    return page;
}

void HubClient::download(const std::string& url, std::string_view subject, uint64_t offset,
                         const Sink& sink) {
    int failures = 0;
    const Sink advance = [&](std::string_view bytes) {
        if (bytes.empty()) return;
        sink(bytes);
        offset += bytes.size();
        failures = 0;
    };
    while (const std::optional<Failure> failure = attempt(url, offset, advance)) {
        pause_or_throw(*failure, ++failures, subject);
    }
}

std::optional<HubClient::Failure> HubClient::attempt(const std::string& url, uint64_t offset,
                                                     const Sink& sink) {
    CURL* curl = curl_.get();
    // libcurl drops this header when a redirect changes the scheme, host or port.
    std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
    if (!settings_.token.empty() && url.starts_with(settings_.endpoint + "/")) {
        headers.reset(curl_slist_append(nullptr, ("Authorization: Bearer " + settings_.token).c_str()));
    }
    Receiver receiver{.curl = curl, .sink = &sink, .unwanted = offset};
    std::array<char, CURL_ERROR_SIZE> detail{};
    const std::string range = fmt::format("{}-", offset);
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_RANGE, offset > 0 ? range.c_str() : nullptr);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
    const CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
    if (receiver.error) std::rethrow_exception(receiver.error);

    const std::string reason = detail.front() != '\0' ? trim(detail.data()) : curl_easy_strerror(code);
    switch (code) {
        case CURLE_OK:
        case CURLE_WRITE_ERROR: {
            const long status = info(curl, CURLINFO_RESPONSE_CODE);
            if (code == CURLE_OK && (status == 200 || status == 206)) return std::nullopt;
            return refusal(status);
        }
        case CURLE_PEER_FAILED_VERIFICATION:
        case CURLE_SSL_CACERT_BADFILE:
            return Failure{.reason = reason + "; set SSL_CERT_FILE to the certificates that you trust"};
        case CURLE_UNSUPPORTED_PROTOCOL:
        case CURLE_URL_MALFORMAT:
        case CURLE_TOO_MANY_REDIRECTS:
            return Failure{.reason = reason + "; check HF_ENDPOINT"};
        default:
            return Failure{.reason = reason + "; check the network and any proxy, and run again to resume",
                           .may_pass = true};
    }
}

HubClient::Failure HubClient::refusal(long status) const {
    const std::string answer = fmt::format("the hub answered {}", status);
    // The hub does not tell a stranger whether a repository is missing or private.
    if (status == 401 || status == 403) {
        return {.reason = fmt::format(
                    "{}; check the name, and if the model is private or gated, accept its "
                    "terms and {}",
                    answer, settings_.token.empty() ? "set HF_TOKEN" : "check that HF_TOKEN may read it"),
                .fault = ErrorKind::not_found};
    }
    if (status == 404)
        return {.reason = answer + " (not found); check the name", .fault = ErrorKind::not_found};
    if (status == 408 || status == 429 || status >= 500) {
        return {.reason = answer + "; try again later", .may_pass = true};
    }
    return {.reason = answer + "; check HF_ENDPOINT"};
}

void HubClient::pause_or_throw(const Failure& failure, int failures, std::string_view subject) const {
    if (!failure.may_pass || failures >= kAttempts) {
        throw Error(failure.fault, fmt::format("cannot download {}: {}", subject, failure.reason));
    }
    log::debug("retrying {}: {}", subject, failure.reason);
    curl_off_t asked = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &asked);
    const std::chrono::milliseconds retry_after = std::min(std::chrono::seconds(asked), kLongestPause);
    std::this_thread::sleep_for(std::max(kFirstPause * (1 << (failures - 1)), retry_after));
}

std::string next_link(std::string_view header) {
    const size_t close = header.substr(0, header.find(R"(rel="next")")).rfind('>');
    const size_t open = header.substr(0, close).rfind('<');
    if (!header.contains(R"(rel="next")") || open == std::string_view::npos) return "";
    return std::string(header.substr(open + 1, close - open - 1));
}

}  // namespace reprise::hub
