#pragma once

#include <curl/curl.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cache/remote/bucket.h"

namespace reprise::remote {

struct S3Access {
    std::string region;
    std::string key_id;  ///< Empty if requests go unsigned.
    std::string secret;
    std::string token;
    std::string ca_file;
};

struct S3Call {
    const char* method = "GET";
    std::string url;
    std::span<const std::byte> body;
};

/// Signed requests, several at a time, on connections that it keeps. One thread at a time may call, and after
/// a RemoteError it is of no use.
class S3Session {
public:
    static constexpr size_t kAtOnce = 16;

    /// `access` must outlive this.
    explicit S3Session(const S3Access& access);
    S3Session(const S3Session&) = delete;
    S3Session& operator=(const S3Session&) = delete;
    ~S3Session();

    /// Calls `on_reply` for each success, and for each object that is not found. As S3 asks, what fails by a
    /// lost connection, a timeout, throttling or a server's error is tried three times, with growing pauses.
    using OnReply = std::function<void(size_t call, bool is_found, std::string_view body)>;
    void run(std::span<const S3Call> calls, const OnReply& on_reply, const Timeout& timeout);

private:
    struct Lane;

    bool has_moved();
    void start(Lane& lane, const S3Call& call);
    static bool settle(Lane& lane, CURLcode code, const S3Call& call, const OnReply& on_reply);

    const S3Access& access_;
    std::vector<std::string> headers_;
    std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_;
    std::vector<Lane> lanes_;
};

/// The texts of the elements of this name in an XML document, in order. None if it is not well formed.
std::vector<std::string> xml_texts(std::string_view document, std::string_view name);

}  // namespace reprise::remote
