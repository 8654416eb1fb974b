#include "cache/remote/s3_session.h"

#include <fmt/format.h>
#include <libxml/parser.h>

#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "base/http_client.h"
#include "base/os/machine.h"

namespace reprise::remote {
namespace {

constexpr int kAttempts = 3;
constexpr int kFirstPauseMs = 50;
constexpr int kCurlPollMs = 20;
constexpr size_t kCurlBufferBytes = 256 * 1024UZ;
constexpr uint64_t kLargestObject = 5120 * kMiB;  // That one request may put.
constexpr uint64_t kKeptBytes = 2 * kMiB;         // Of a lane's memory, between two runs.

/// Random, so that the servers that failed together do not come back together.
std::chrono::milliseconds pause_after(int failures) {
    thread_local std::minstd_rand random(std::random_device{}());
    return std::chrono::milliseconds(
        std::uniform_int_distribution(0, kFirstPauseMs << (failures - 1))(random));
}

/// Only the code is shown: the rest of an error repeats the request, with the key's id and the token.
std::string error_code(std::string_view reply) {
    const std::vector<std::string> codes = xml_texts(reply, "Code");
    return codes.empty() ? "" : codes.front().substr(0, 64);
}

const char* advice_for(int status, std::string_view code) {
    if (code == "NoSuchBucket") return ": create the bucket";
    if (status == 301 || status == 307 || code == "AuthorizationHeaderMalformed") return ": check AWS_REGION";
    return status == 401 || status == 403 ? ": check the AWS_ variables, and the key's rights" : "";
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

struct S3Session::Lane {
    std::unique_ptr<HttpClient> client;  ///< While a request is under way.
    std::optional<size_t> call;
    int failures = 0;
    Clock::time_point not_before;
    uint64_t moved = 0;
    std::string reply;
};

S3Session::S3Session(const S3Access& access)
    : access_(access), multi_(curl_multi_init(), curl_multi_cleanup), lanes_(kAtOnce) {
    if (!multi_) throw std::bad_alloc();
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, static_cast<long>(kAtOnce));
    // Every object has a checksum of its own, so the signature need not cost a second pass over it.
    headers_ = {"x-amz-content-sha256: UNSIGNED-PAYLOAD", "Content-Type: application/octet-stream"};
    if (!access.token.empty()) headers_.push_back("x-amz-security-token: " + access.token);
}

S3Session::~S3Session() {
    for (const Lane& lane : lanes_) {
        if (lane.client) curl_multi_remove_handle(multi_.get(), lane.client->handle());
    }
}

void S3Session::run(std::span<const S3Call> calls, const OnReply& on_reply, const Timeout& timeout) {
    size_t started = 0;
    Clock::time_point last_progress = Clock::now();
    for (size_t done = 0; done < calls.size();) {
        timeout.check(last_progress);
        for (Lane& lane : lanes_) {
            if (!lane.call && started < calls.size()) lane.call = started++;
            if (lane.call && !lane.client && Clock::now() >= lane.not_before) start(lane, calls[*lane.call]);
        }
        int count = 0;
        curl_multi_poll(multi_.get(), nullptr, 0, kCurlPollMs, nullptr);
        curl_multi_perform(multi_.get(), &count);
        while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
            const CURLcode code = message->data.result;
            Lane& lane = *std::ranges::find(lanes_, message->easy_handle, [](const Lane& each) {
                return each.client ? each.client->handle() : nullptr;
            });
            curl_multi_remove_handle(multi_.get(), lane.client->handle());
            if (!settle(lane, code, calls[lane.call.value_or(0)], on_reply)) continue;
            ++done;
            last_progress = Clock::now();
        }
        if (has_moved()) last_progress = Clock::now();
    }
    for (Lane& lane : lanes_) {
        if (lane.reply.capacity() > kKeptBytes) std::string().swap(lane.reply);
    }
}

/// Whether any bytes have come or gone since the last call.
bool S3Session::has_moved() {
    bool any = false;
    for (Lane& lane : lanes_) {
        const uint64_t moved = lane.client ? lane.client->bytes_transferred() : 0;
        any |= moved > std::exchange(lane.moved, moved);
    }
    return any;
}

void S3Session::start(Lane& lane, const S3Call& call) {
    lane.reply.clear();
    lane.client = std::make_unique<HttpClient>(
        HttpClient::Options{.certificates = {.file = access_.ca_file}, .buffer_bytes = kCurlBufferBytes});
    const auto append = [&reply = lane.reply](std::string_view bytes) {
        if (reply.size() + bytes.size() > kLargestObject) return false;
        reply += bytes;
        return true;
    };
    HttpClient::Request request{
        .method = call.method, .url = call.url, .headers = headers_, .on_body = append};
    if (std::string_view(call.method) == "PUT") request.body = call.body;
    lane.client->prepare(std::move(request));
    CURL* easy = lane.client->handle();
    if (!access_.key_id.empty()) {
        curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", access_.region).c_str());
        curl_easy_setopt(easy, CURLOPT_USERNAME, access_.key_id.c_str());
        curl_easy_setopt(easy, CURLOPT_PASSWORD, access_.secret.c_str());
    }
    curl_multi_add_handle(multi_.get(), easy);
}

/// Deals with a request that has ended. False if it is to be tried again.
bool S3Session::settle(Lane& lane, CURLcode code, const S3Call& call, const OnReply& on_reply) {
    const std::optional<HttpClient::Failure> failure = lane.client->finish(code);
    const int status = lane.client->status();
    lane.client.reset();
    const bool is_found = status / 100 == 2;
    const std::string error = is_found ? "" : error_code(lane.reply);
    if (!failure && (is_found || (status == 404 && error != "NoSuchBucket"))) {
        lane.failures = 0;
        on_reply(std::exchange(lane.call, std::nullopt).value_or(0), is_found, lane.reply);
        return true;
    }
    const bool may_pass =
        failure || status == 408 || status == 429 || status >= 500 || error == "RequestTimeout";
    if (may_pass && ++lane.failures < kAttempts) {
        lane.not_before = Clock::now() + pause_after(lane.failures);
        return false;
    }
    if (failure) throw RemoteError(RemoteError::Kind::outage, failure->summary);
    // A bucket that takes no writes may still be read.
    const bool is_write = std::string_view(call.method) == "PUT" || std::string_view(call.method) == "DELETE";
    throw RemoteError(is_write ? RemoteError::Kind::refusal : RemoteError::Kind::outage,
                      fmt::format("it answers {} {:?}{}", status, error, advice_for(status, error)));
}

}  // namespace reprise::remote
