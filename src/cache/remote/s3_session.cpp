#include "cache/remote/s3_session.h"

#include <fmt/format.h>
#include <libxml/parser.h>

#include <algorithm>
#include <optional>
#include <random>

#include "base/os/machine.h"

namespace reprise::remote {
namespace {

constexpr int kAttempts = 3;
constexpr int kFirstPauseMs = 50;
constexpr int kCurlPollMs = 20;
constexpr long kCurlBufferBytes = 256L * 1024;
constexpr uint64_t kLargestObject = 5120 * kMiB;  // That one request may put.
constexpr uint64_t kKeptBytes = 2 * kMiB;         // Of a lane's memory, between two runs.

size_t receive(const char* data, size_t /*one*/, size_t size, void* reply) noexcept try {
    auto& text = *static_cast<std::string*>(reply);
    if (text.size() + size > kLargestObject) return CURL_WRITEFUNC_ERROR;
    text.append(data, size);
    return size;
} catch (const std::bad_alloc&) {
    return CURL_WRITEFUNC_ERROR;
}

curl_off_t bytes_moved(CURL* easy) {
    curl_off_t sent = 0;
    curl_off_t received = 0;
    curl_easy_getinfo(easy, CURLINFO_SIZE_UPLOAD_T, &sent);
    curl_easy_getinfo(easy, CURLINFO_SIZE_DOWNLOAD_T, &received);
    return sent + received;
}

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

const char* advice_for(long status, std::string_view code) {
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
    Easy easy{nullptr, curl_easy_cleanup};  ///< While a request is under way.
    std::optional<size_t> call;
    int failures = 0;
    Clock::time_point not_before;
    curl_off_t moved = 0;
    std::string reply;
};

S3Session::S3Session(const S3Access& access)
    : access_(access),
      headers_(nullptr, curl_slist_free_all),
      multi_(curl_multi_init(), curl_multi_cleanup),
      lanes_(kAtOnce) {
    if (!multi_) throw std::bad_alloc();
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, static_cast<long>(kAtOnce));
    // Every object has a checksum of its own, so the signature need not cost a second pass over it.
    std::vector<std::string> lines{"x-amz-content-sha256: UNSIGNED-PAYLOAD",
                                   "Content-Type: application/octet-stream"};
    if (!access.token.empty()) lines.push_back("x-amz-security-token: " + access.token);
    for (const std::string& line : lines) headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
}

S3Session::~S3Session() {
    for (const Lane& lane : lanes_) {
        if (lane.easy) curl_multi_remove_handle(multi_.get(), lane.easy.get());
    }
}

void S3Session::run(std::span<const S3Call> calls, const OnReply& on_reply, const Timeout& timeout) {
    size_t started = 0;
    Clock::time_point last_progress = Clock::now();
    for (size_t done = 0; done < calls.size();) {
        timeout.check(last_progress);
        for (Lane& lane : lanes_) {
            if (!lane.call && started < calls.size()) lane.call = started++;
            if (lane.call && !lane.easy && Clock::now() >= lane.not_before) start(lane, calls[*lane.call]);
        }
        int count = 0;
        curl_multi_poll(multi_.get(), nullptr, 0, kCurlPollMs, nullptr);
        curl_multi_perform(multi_.get(), &count);
        while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
            const CURLcode code = message->data.result;
            Lane& lane = *std::ranges::find(lanes_, message->easy_handle,
                                            [](const Lane& each) { return each.easy.get(); });
            curl_multi_remove_handle(multi_.get(), lane.easy.get());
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
        const curl_off_t moved = lane.easy ? bytes_moved(lane.easy.get()) : 0;
        any |= moved > std::exchange(lane.moved, moved);
    }
    return any;
}

void S3Session::start(Lane& lane, const S3Call& call) {
    lane.reply.clear();
    lane.easy = make_easy(access_.ca_file);
    CURL* easy = lane.easy.get();
    const std::string_view method = call.method;
    curl_easy_setopt(easy, CURLOPT_URL, call.url.c_str());
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "reprise");
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call.method);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers_.get());
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &lane.reply);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, kCurlBufferBytes);
    if (method == "HEAD") curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    if (method == "PUT") {
        const void* body = call.body.empty() ? static_cast<const void*>("") : call.body.data();
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
        curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, kCurlBufferBytes);
    }
    if (!access_.key_id.empty()) {
        curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", access_.region).c_str());
        curl_easy_setopt(easy, CURLOPT_USERNAME, access_.key_id.c_str());
        curl_easy_setopt(easy, CURLOPT_PASSWORD, access_.secret.c_str());
    }
    curl_multi_add_handle(multi_.get(), easy);
}

/// Deals with a request that has ended. False if it is to be tried again.
bool S3Session::settle(Lane& lane, CURLcode code, const S3Call& call, const OnReply& on_reply) {
    long status = 0;
    curl_easy_getinfo(lane.easy.get(), CURLINFO_RESPONSE_CODE, &status);
    lane.easy.reset();
    const bool is_found = status / 100 == 2;
    const std::string error = is_found ? "" : error_code(lane.reply);
    if (code == CURLE_OK && (is_found || (status == 404 && error != "NoSuchBucket"))) {
        lane.failures = 0;
        on_reply(std::exchange(lane.call, std::nullopt).value_or(0), is_found, lane.reply);
        return true;
    }
    const bool may_pass =
        code != CURLE_OK || status == 408 || status == 429 || status >= 500 || error == "RequestTimeout";
    if (may_pass && ++lane.failures < kAttempts) {
        lane.not_before = Clock::now() + pause_after(lane.failures);
        return false;
    }
    if (code != CURLE_OK) throw RemoteError(RemoteError::Kind::outage, curl_easy_strerror(code));
    // A bucket that takes no writes may still be read.
    const bool is_write = std::string_view(call.method) == "PUT" || std::string_view(call.method) == "DELETE";
    throw RemoteError(is_write ? RemoteError::Kind::refusal : RemoteError::Kind::outage,
                      fmt::format("it answers {} {:?}{}", status, error, advice_for(status, error)));
}

}  // namespace reprise::remote
