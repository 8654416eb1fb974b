#include "cache/remote/s3_session.h"

#include <fmt/format.h>
#include <libxml/parser.h>

#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "base/os/machine.h"

namespace reprise::remote {
namespace {

constexpr int kConnectionAttempts = 3;
constexpr std::chrono::milliseconds kFirstBackoff{50};
constexpr std::chrono::milliseconds kFirstThrottledBackoff{500};
constexpr std::chrono::milliseconds kMaxRetryTime{20'000};
constexpr int kCurlPollMs = 20;
constexpr size_t kCurlBufferBytes = 256 * 1024UZ;
constexpr uint64_t kMaxObjectBytes = 5120 * kMiB;  // S3's limit for one PUT.
constexpr uint64_t kKeptBytes = 2 * kMiB;          // Larger reply buffers are freed after a run.

/// With full jitter, so that servers that failed together do not retry together.
std::chrono::milliseconds backoff_after(int failures, std::chrono::milliseconds first) {
    thread_local std::minstd_rand random(std::random_device{}());
    const int64_t most = first.count() << std::min(failures - 1, 10);
    return std::chrono::milliseconds(std::uniform_int_distribution<int64_t>(0, most)(random));
}

bool is_throttled(int status) {
    return status == 429 || status == 503;
}

/// Other server errors, such as 501 and the 507 of a full disk, do not pass by themselves.
bool is_transient(int status, std::string_view code) {
    return is_throttled(status) || status == 408 || status == 500 || status == 502 || status == 504 ||
           code == "RequestTimeout";
}

/// An expired token is a 400, and the reply to a HEAD has no code that would say more.
bool may_be_stale_credentials(int status) {
    return status == 400 || status == 401 || status == 403;
}

/// Only the code may be shown: the rest of an error repeats the request, with the key's id and the token.
std::string error_code(std::string_view reply) {
    const std::vector<std::string> codes = xml_texts(reply, "Code");
    return codes.empty() ? "" : codes.front().substr(0, 64);
}

const char* advice_for(int status, std::string_view code) {
    if (code == "NoSuchBucket") return ": create the bucket";
    if (status == 301 || status == 307 || code == "AuthorizationHeaderMalformed") return ": check AWS_REGION";
    if (code == "RequestTimeTooSkewed") return ": set this machine's clock";
    if (code == "ExpiredToken")
        return ": renew the credentials in the AWS profile, or restart with new variables";
    return status == 401 || status == 403 ? ": check the AWS_ variables or the profile, and the key's rights"
                                          : "";
}

void collect(const xmlNode* node, std::string_view name, std::vector<std::string>& texts) {
    const auto text_of = [](const xmlChar* text) {
        return std::string_view(text == nullptr ? "" : reinterpret_cast<const char*>(text));
    };
    for (; node != nullptr; node = node->next) {
        if (node->type != XML_ELEMENT_NODE) continue;
        if (text_of(node->name) == name && node->children != nullptr)
            texts.emplace_back(text_of(node->children->content));
        collect(node->children, name, texts);
    }
}

}  // namespace

std::vector<std::string> xml_texts(std::string_view document, std::string_view name) {
    document = document.substr(0, 64 * kMiB);
    const std::unique_ptr<xmlDoc, void (*)(xmlDoc*)> parsed(
        xmlReadMemory(document.data(), static_cast<int>(document.size()), nullptr, nullptr,
                      XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING),
        xmlFreeDoc);
    std::vector<std::string> texts;
    if (parsed) collect(xmlDocGetRootElement(parsed.get()), name, texts);
    return texts;
}

struct S3Session::Transfer {
    [[nodiscard]] void* handle() const { return client ? client->handle() : nullptr; }

    std::unique_ptr<HttpClient> client;  ///< Null unless a request is in flight.
    std::optional<size_t> call;
    AwsCredentials credentials;  ///< Those that signed the request.
    struct {
        int connection_failures = 0;
        int server_failures = 0;
        bool has_renewed = false;
        Clock::time_point not_before;
        Clock::time_point deadline;  ///< Set by the first server failure.
    } retries;
    uint64_t bytes_transferred = 0;
    std::string reply;
};

S3Session::S3Session(const S3Access& access)
    : access_(access), multi_(curl_multi_init(), curl_multi_cleanup), transfers_(kMaxParallel) {
    if (!multi_) throw std::bad_alloc();
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, static_cast<long>(kMaxParallel));
}

S3Session::~S3Session() {
    for (const Transfer& transfer : transfers_) {
        if (transfer.client) curl_multi_remove_handle(multi_.get(), transfer.client->handle());
    }
}

void S3Session::run(std::span<const S3Call> calls, const OnReply& on_reply, const Timeout& timeout) {
    const auto is_due = [](const Transfer& each) {
        return each.call && !each.client && Clock::now() >= each.retries.not_before;
    };
    size_t started = 0;
    Clock::time_point last_progress = Clock::now();
    for (size_t done = 0; done < calls.size();) {
        timeout.check(last_progress);
        for (Transfer& transfer : transfers_) {
            if (!transfer.call && started < calls.size()) transfer.call = started++;
            if (!is_due(transfer)) continue;
            start(transfer, calls[transfer.call.value_or(0)]);
            if (transfer.retries.connection_failures == 0) last_progress = Clock::now();
        }
        int count = 0;
        curl_multi_poll(multi_.get(), nullptr, 0, kCurlPollMs, nullptr);
        curl_multi_perform(multi_.get(), &count);
        while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
            const CURLcode code = message->data.result;
            Transfer& transfer = *std::ranges::find(transfers_, message->easy_handle, &Transfer::handle);
            curl_multi_remove_handle(multi_.get(), transfer.client->handle());
            if (complete(transfer, code, calls[transfer.call.value_or(0)], on_reply, timeout)) ++done;
            if (code == CURLE_OK) last_progress = Clock::now();
        }
        if (made_progress()) last_progress = Clock::now();
    }
    free_large_replies();
}

void S3Session::free_large_replies() {
    for (Transfer& transfer : transfers_) {
        if (transfer.reply.capacity() > kKeptBytes) std::string().swap(transfer.reply);
    }
}

/// Whether any bytes were transferred since the last call. While all requests back off, the service owes
/// none.
bool S3Session::made_progress() {
    bool any = std::ranges::none_of(transfers_, [](const Transfer& each) { return each.client != nullptr; });
    for (Transfer& transfer : transfers_) {
        const uint64_t bytes_transferred = transfer.client ? transfer.client->bytes_transferred() : 0;
        any |= bytes_transferred > std::exchange(transfer.bytes_transferred, bytes_transferred);
    }
    return any;
}

void S3Session::start(Transfer& transfer, const S3Call& call) {
    transfer.reply.clear();
    transfer.credentials = access_.credentials->current();
    const auto& [key_id, secret, token, expiry] = transfer.credentials;
    transfer.client = std::make_unique<HttpClient>(
        HttpClient::Options{.certificates = access_.certificates, .buffer_bytes = kCurlBufferBytes});
    const auto append = [&reply = transfer.reply](std::string_view bytes) {
        if (reply.size() + bytes.size() > kMaxObjectBytes) return false;
        reply += bytes;
        return true;
    };
    HttpClient::Request request{.method = call.method, .url = call.url, .on_body = append};
    // Every object has its own checksum, so the signature can skip a second pass over the payload.
    request.headers = {"x-amz-content-sha256: UNSIGNED-PAYLOAD", "Content-Type: application/octet-stream"};
    if (!token.empty()) request.headers.push_back("x-amz-security-token: " + token);
    if (std::string_view(call.method) == "PUT") request.body = call.body;
    transfer.client->prepare(std::move(request));
    CURL* easy = transfer.client->handle();
    if (!key_id.empty()) {
        curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", access_.region).c_str());
        curl_easy_setopt(easy, CURLOPT_USERNAME, key_id.c_str());
        curl_easy_setopt(easy, CURLOPT_PASSWORD, secret.c_str());
    }
    curl_multi_add_handle(multi_.get(), easy);
}

/// Handles a request that has ended. False if it will be retried.
bool S3Session::complete(Transfer& transfer, CURLcode code, const S3Call& call, const OnReply& on_reply,
                         const Timeout& timeout) {
    const std::optional<HttpClient::Failure> failure = transfer.client->finish(code);
    const int status = transfer.client->status();
    const std::chrono::milliseconds retry_after = transfer.client->retry_after();
    transfer.client.reset();
    auto& retries = transfer.retries;
    const Clock::time_point now = Clock::now();
    if (failure) {
        if (++retries.connection_failures == kConnectionAttempts)
            throw RemoteError(RemoteError::Cause::outage, failure->summary);
        retries.not_before = now + backoff_after(retries.connection_failures, kFirstBackoff);
        return false;
    }
    const bool is_found = status / 100 == 2;
    const std::string error = is_found ? "" : error_code(transfer.reply);
    if (is_found || (status == 404 && error != "NoSuchBucket")) {
        retries = {};
        on_reply(std::exchange(transfer.call, std::nullopt).value_or(0), is_found, transfer.reply);
        return true;
    }
    if (retries.server_failures == 0) retries.deadline = now + std::min(5 * timeout.idle, kMaxRetryTime);
    if (is_transient(status, error) && now + retry_after < retries.deadline) {
        const auto first = is_throttled(status) ? kFirstThrottledBackoff : kFirstBackoff;
        const auto delay = std::max(retry_after, backoff_after(++retries.server_failures, first));
        retries.not_before = std::min(now + delay, retries.deadline);
        return false;
    }
    if (may_be_stale_credentials(status) && !std::exchange(retries.has_renewed, true) &&
        access_.credentials->renew(transfer.credentials)) {
        return false;
    }
    // A bucket that rejects writes may still be readable, so that is no outage.
    const bool is_write = std::string_view(call.method) == "PUT" || std::string_view(call.method) == "DELETE";
    throw RemoteError(is_write ? RemoteError::Cause::rejected : RemoteError::Cause::outage,
                      fmt::format("it answers {} {:?}{}", status, error, advice_for(status, error)));
}

}  // namespace reprise::remote
