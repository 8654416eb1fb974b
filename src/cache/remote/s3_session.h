#pragma once

#include <curl/curl.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/http_client.h"
#include "cache/remote/aws_credentials.h"
#include "cache/remote/bucket.h"

namespace reprise::remote {

struct S3Access {
    std::string region;
    CaCertificates certificates;
    std::unique_ptr<AwsCredentialSource> credentials;
};

struct S3Call {
    const char* method = "GET";
    std::string url;
    std::span<const std::byte> body;
};

/// Runs signed S3 requests in parallel, on connections that it keeps open. One thread at a time may call.
/// Discard the session after a RemoteError.
class S3Session {
public:
    static constexpr size_t kMaxParallel = 16;

    /// `access` must outlive this.
    explicit S3Session(const S3Access& access);
    S3Session(const S3Session&) = delete;
    S3Session& operator=(const S3Session&) = delete;
    ~S3Session();

    /// Calls `on_reply` for each success, and for each object that is not found. As AWS advises, requests are
    /// retried with exponential backoff and jitter: twice after a lost connection, and after throttling or a
    /// server error for five idle timeouts, up to 20 s. A request whose credentials are refused is retried
    /// once, if there are new ones.
    using OnReply = std::function<void(size_t call, bool is_found, std::string_view body)>;
    void run(std::span<const S3Call> calls, const OnReply& on_reply, const Timeout& timeout);

private:
    struct Transfer;

    bool made_progress();
    void free_large_replies();
    void start(Transfer& transfer, const S3Call& call);
    bool complete(Transfer& transfer, CURLcode code, const S3Call& call, const OnReply& on_reply,
                  const Timeout& timeout);

    const S3Access& access_;
    std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_;
    std::vector<Transfer> transfers_;
};

/// The texts of the elements of this name in an XML document, in order. None if it is not well formed.
std::vector<std::string> xml_texts(std::string_view document, std::string_view name);

}  // namespace reprise::remote
