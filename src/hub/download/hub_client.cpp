#include "hub/download/hub_client.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>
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
constexpr auto kMaxRateLimitWait = 10min;  // The hub counts requests in windows of five.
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
    std::chrono::seconds rate_limit_wait{};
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
    while (const std::optional<Failure> failure = attempt(url, {}, collect)) {
        back_off_or_throw(*failure, ++failures, subject);
        page.body.clear();
    }
    page.next = next_link(client_.header("Link"));
    return page;
}

std::string HubClient::get_head(const std::string& url, std::string_view subject, size_t size) {
    std::string head;
    const Sink collect = [&](std::string_view bytes) { head += bytes; };
    int failures = 0;
    while (const std::optional<Failure> failure = attempt(url, {.end = size}, collect)) {
        back_off_or_throw(*failure, ++failures, subject);
        head.clear();
    }
    return head;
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
    while (const std::optional<Failure> failure = attempt(url, {.begin = offset}, advance)) {
        back_off_or_throw(*failure, ++failures, subject);
    }
}

std::optional<HubClient::Failure> HubClient::attempt(const std::string& url, Range range, const Sink& sink) {
    // A server may ignore our range and send the whole file.
    uint64_t to_skip = range.begin;
    uint64_t to_take = range.end.value_or(UINT64_MAX) - range.begin;
    const auto on_body = [&](std::string_view bytes) {
        const int status = client_.status();
        if (!is_success(status)) return false;
        const size_t dropped = status == 200 ? std::min<uint64_t>(to_skip, bytes.size()) : 0;
        const std::string_view taken = bytes.substr(dropped, to_take);
        to_skip -= dropped;
        to_take -= taken.size();
        sink(taken);
        return dropped + taken.size() == bytes.size();
    };
    HttpClient::Request request{.url = url, .on_body = on_body};
    if (range.end) {
        request.headers.push_back(fmt::format("Range: bytes={}-{}", range.begin, *range.end - 1));
    } else {
        request.range_start = range.begin;
    }
    // The client drops this header when a redirect changes the scheme, host or port.
    if (!settings_.token.empty() && url.starts_with(settings_.endpoint + "/"))
        request.headers.push_back("Authorization: Bearer " + settings_.token);

    const std::optional<HttpClient::Failure> failure = client_.perform(std::move(request));
    if (to_take == 0 || (!failure && is_success(client_.status()))) return std::nullopt;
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
    if (status == 429) {
        const std::chrono::seconds wait = rate_limit_reset(client_.header("RateLimit"));
        return {.reason = fmt::format("{} (too many requests); try again {}{}", answer,
                                      wait > 0s ? fmt::format("in {} s", wait.count()) : "later",
                                      settings_.token.empty() ? ", or set HF_TOKEN for a higher limit" : ""),
                .is_transient = wait <= kMaxRateLimitWait,
                .rate_limit_wait = wait};
    }
    if (status == 408 || status >= 500) return {.reason = answer + "; try again later", .is_transient = true};
    return {.reason = answer + "; check HF_ENDPOINT"};
}

void HubClient::back_off_or_throw(const Failure& failure, int failures, std::string_view subject) const {
    if (!failure.is_transient || failures >= kAttempts) {
        throw Error(failure.kind, fmt::format("cannot download {}: {}", subject, failure.reason));
    }
    log::debug("retrying {}: {}", subject, failure.reason);
    if (failure.rate_limit_wait > 0s)
        log::warning("waiting {} s for the hub's rate limit to reset", failure.rate_limit_wait.count());
    const std::chrono::milliseconds retry_after = std::min(client_.retry_after(), kMaxBackoff);
    const std::chrono::milliseconds backoff = kFirstBackoff * (1 << (failures - 1));
    // The hub rounds its time to seconds, so the backoff comes on top of it.
    std::this_thread::sleep_for(std::max(failure.rate_limit_wait + backoff, retry_after));
}

std::string next_link(std::string_view header) {
    const size_t close = header.substr(0, header.find(R"(rel="next")")).rfind('>');
    const size_t open = header.substr(0, close).rfind('<');
    if (!header.contains(R"(rel="next")") || open == std::string_view::npos) return "";
    return std::string(header.substr(open + 1, close - open - 1));
}

std::chrono::seconds rate_limit_reset(std::string_view header) {
    uint32_t seconds = 0;
    for (const auto& part : std::views::split(header, ';')) {
        const std::string parameter = trim(std::string_view(part));
        if (!parameter.starts_with("t=")) continue;
        std::from_chars(&parameter[2], std::to_address(parameter.end()), seconds);
        break;
    }
    return std::chrono::seconds(seconds);
}

}  // namespace reprise::hub
