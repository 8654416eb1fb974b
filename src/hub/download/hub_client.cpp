#include "hub/download/hub_client.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "hub/text.h"

namespace reprise::hub {
namespace {

using namespace std::chrono_literals;

constexpr int kAttempts = 5;  // Consecutive ones: receiving a byte resets the count.
constexpr auto kFirstBackoff = 250ms;
constexpr auto kMaxBackoff = 30s;
constexpr size_t kMaxPageBytes = 64 * kMiB;

HttpClient::Options client_options(const HubSettings& settings) {
    return {.certificates = settings.certificates,
            .is_https_only = settings.endpoint.starts_with("https:"),
            .max_redirects = 10,
            .connect_timeout = settings.idle_timeout,
            .idle_timeout = settings.idle_timeout,
            .buffer_bytes = 512 * 1024UZ};
}

bool is_success(int status) {
    return status == 200 || status == 206;
}

}  // namespace

struct HubClient::Failure {
    std::string reason;
    ErrorKind kind = ErrorKind::unavailable;
    bool is_transient = false;
};

HubClient::HubClient(HubSettings settings)
    : settings_(std::move(settings)), client_(client_options(settings_)) {
    if (std::ranges::any_of(settings_.token, is_control)) {
        throw Error(ErrorKind::invalid, "the Hugging Face token holds a control character: check HF_TOKEN");
    }
}

HubClient::Page HubClient::get(const std::string& url, std::string_view subject) {
    Page page;
    const Sink collect = [&](std::string_view bytes) {
        page.body += bytes;
        if (page.body.size() > kMaxPageBytes) {
            throw Error(
                ErrorKind::unavailable,
                fmt::format("cannot download {}: the reply is too large; check HF_ENDPOINT", subject));
        }
    };
    int failures = 0;
    while (const std::optional<Failure> failure = attempt(url, 0, collect)) {
        back_off_or_throw(*failure, ++failures, subject);
        page.body.clear();
    }
    page.next = next_link(client_.header("Link"));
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
        back_off_or_throw(*failure, ++failures, subject);
    }
}

std::optional<HubClient::Failure> HubClient::attempt(const std::string& url, uint64_t offset,
                                                     const Sink& sink) {
    uint64_t to_skip = offset;  // The bytes to drop if the server ignores our range and sends the whole file.
    const auto on_body = [&](std::string_view bytes) {
        const int status = client_.status();
        if (!is_success(status)) return false;
        const size_t dropped = status == 200 ? std::min<uint64_t>(to_skip, bytes.size()) : 0;
        to_skip -= dropped;
        sink(bytes.substr(dropped));
        return true;
    };
    HttpClient::Request request{.url = url, .range_start = offset, .on_body = on_body};
    // The client drops this header when a redirect changes the scheme, host or port.
    if (!settings_.token.empty() && url.starts_with(settings_.endpoint + "/"))
        request.headers.push_back("Authorization: Bearer " + settings_.token);

    const std::optional<HttpClient::Failure> failure = client_.perform(std::move(request));
    if (!failure && is_success(client_.status())) return std::nullopt;
    using Cause = HttpClient::Failure::Cause;
    if (!failure || failure->cause == Cause::aborted) return failure_for_status(client_.status());
    if (failure->cause == Cause::untrusted_server || failure->cause == Cause::bad_ca_file)
        return Failure{.reason = failure->detail + "; set SSL_CERT_FILE to the certificates that you trust"};
    if (failure->cause == Cause::bad_url) return Failure{.reason = failure->detail + "; check HF_ENDPOINT"};
    return Failure{.reason = failure->detail + "; check the network and any proxy, and run again to resume",
                   .is_transient = true};
}

HubClient::Failure HubClient::failure_for_status(int status) const {
    const std::string answer = fmt::format("the hub answered {}", status);
    // The hub does not tell an unauthorized client whether a repository is missing or private.
    if (status == 401 || status == 403) {
        return {.reason = fmt::format(
                    "{}; check the name, and if the model is private or gated, accept its "
                    "terms and {}",
                    answer, settings_.token.empty() ? "set HF_TOKEN" : "check that HF_TOKEN may read it"),
                .kind = ErrorKind::not_found};
    }
    if (status == 404)
        return {.reason = answer + " (not found); check the name", .kind = ErrorKind::not_found};
    if (status == 408 || status == 429 || status >= 500) {
        return {.reason = answer + "; try again later", .is_transient = true};
    }
    return {.reason = answer + "; check HF_ENDPOINT"};
}

void HubClient::back_off_or_throw(const Failure& failure, int failures, std::string_view subject) const {
    if (!failure.is_transient || failures >= kAttempts) {
        throw Error(failure.kind, fmt::format("cannot download {}: {}", subject, failure.reason));
    }
    log::debug("retrying {}: {}", subject, failure.reason);
    const std::chrono::milliseconds retry_after = std::min(client_.retry_after(), kMaxBackoff);
    std::this_thread::sleep_for(std::max(kFirstBackoff * (1 << (failures - 1)), retry_after));
}

std::string next_link(std::string_view header) {
    const size_t close = header.substr(0, header.find(R"(rel="next")")).rfind('>');
    const size_t open = header.substr(0, close).rfind('<');
    if (!header.contains(R"(rel="next")") || open == std::string_view::npos) return "";
    return std::string(header.substr(open + 1, close - open - 1));
}

}  // namespace reprise::hub
