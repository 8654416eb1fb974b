#include "cache/remote/backends.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "base/env_var.h"
#include "base/http_client.h"
#include "cache/remote/aws_profile.h"
#include "cache/remote/s3_session.h"

namespace reprise::remote {
namespace {

constexpr size_t kKeysPerList = 1000;  // S3's limit.

/// Percent-encodes as AWS Signature Version 4 requires.
std::string escape(std::string_view text) {
    return url_encode(text, "-._~");
}

/// A reply that cannot be understood must not be mistaken for the end of a folder.
[[noreturn]] void refuse_listing() {
    throw RemoteError(RemoteError::Cause::outage, "it does not list as S3 does: check the endpoint");
}

std::string next_token(std::string_view page, std::string_view previous) {
    const std::vector<std::string> tokens = xml_texts(page, "NextContinuationToken");
    if (tokens.empty() || tokens.front() == previous) refuse_listing();
    return tokens.front();
}

class S3 final : public Bucket {
public:
    /// `base` is the bucket's URL, and `prefix` is empty or ends in a slash.
    S3(std::string base, std::string prefix, S3Access access)
        : base_(std::move(base)), prefix_(std::move(prefix)), access_(std::move(access)) {}

    [[nodiscard]] std::string address() const override { return fmt::format("{} {}", base_, prefix_); }

    [[nodiscard]] size_t max_batch_size() const override { return S3Session::kMaxParallel; }

    void put(std::span<const BucketObject> uploads, Retention /*retention*/,
             const Timeout& timeout) override {
        std::vector<S3Call> calls;
        for (const auto& [name, bytes] : uploads) calls.push_back({"PUT", url_of(name), bytes});
        run(calls, timeout, [](size_t /*call*/, bool is_found, std::string_view /*body*/) {
            if (!is_found)
                throw RemoteError(RemoteError::Cause::rejected, "it answers 404: check the endpoint");
        });
    }

    void get(std::span<const std::string> names, uint64_t /*expected_bytes*/, const Sink& sink,
             const Timeout& timeout) override {
        run(calls_for("GET", names), timeout, [&](size_t call, bool is_found, std::string_view body) {
            if (is_found) sink(call, std::as_bytes(std::span(body)));
        });
    }

    std::vector<bool> has(std::span<const std::string> names, Retention /*retention*/,
                          const Timeout& timeout) override {
        std::vector<bool> present(names.size());
        run(calls_for("HEAD", names), timeout,
            [&](size_t call, bool is_found, std::string_view /*body*/) { present[call] = is_found; });
        return present;
    }

    std::vector<std::vector<std::string>> list(std::span<const BucketListing> listings,
                                               const Timeout& timeout) override {
        std::vector<std::vector<std::string>> entries(listings.size());
        std::vector<std::string> tokens(listings.size());
        std::vector<size_t> open(listings.size());
        std::ranges::iota(open, 0);
        while (!open.empty()) {
            std::vector<S3Call> calls;
            calls.reserve(open.size());
            for (const size_t i : open)
                calls.push_back({.url = url_of(listings[i], entries[i].size(), tokens[i])});
            const std::vector<size_t> asked = std::exchange(open, {});
            run(calls, timeout, [&](size_t call, bool /*is_found*/, std::string_view body) {
                const size_t i = asked[call];
                if (!read_page(body, listings[i], entries[i]) || entries[i].size() >= listings[i].max_entries)
                    return;
                tokens[i] = next_token(body, tokens[i]);
                open.push_back(i);
            });
        }
        for (std::vector<std::string>& listed : entries)
            std::ranges::sort(listed);  // Not every service does.
        return entries;
    }

    void remove(std::span<const std::string> names, const Timeout& timeout) override {
        run(calls_for("DELETE", names), timeout,
            [](size_t /*call*/, bool /*is_found*/, std::string_view /*body*/) {});
    }

    std::string check_config(const Timeout& timeout) override {
        entries({.folder = "none", .max_entries = 1}, timeout);
        return {};
    }

private:
    [[nodiscard]] std::string url_of(std::string_view name) const {
        return fmt::format("{}/{}{}", base_, url_encode(prefix_, "-._~/"), url_encode(name, "-._~/"));
    }

    [[nodiscard]] std::string start_of(const BucketListing& listing) const {
        return fmt::format("{}{}/", prefix_, listing.folder);
    }

    /// The URL of the page that follows `listed` entries. `token` is empty for the first page.
    [[nodiscard]] std::string url_of(const BucketListing& listing, size_t listed,
                                     std::string_view token) const {
        return fmt::format("{}/?{}list-type=2&max-keys={}&prefix={}", base_,
                           token.empty() ? "" : fmt::format("continuation-token={}&", escape(token)),
                           std::min(kKeysPerList, listing.max_entries - listed),
                           escape(start_of(listing) + listing.prefix));
    }

    /// Appends one page of a listing to `entries`. Returns whether another page follows, as one may even
    /// after an empty page.
    bool read_page(std::string_view body, const BucketListing& listing,
                   std::vector<std::string>& entries) const {
        const std::vector<std::string> truncated = xml_texts(body, "IsTruncated");
        if (truncated.empty()) refuse_listing();
        const std::string start = start_of(listing);
        for (const std::string& key : xml_texts(body, "Key")) {
            if (key.starts_with(start)) entries.push_back(key.substr(start.size()));
        }
        return truncated.front() == "true";
    }

    [[nodiscard]] std::vector<S3Call> calls_for(const char* method,
                                                std::span<const std::string> names) const {
        std::vector<S3Call> calls;
        for (const std::string& name : names) calls.push_back({.method = method, .url = url_of(name)});
        return calls;
    }

    void run(std::span<const S3Call> calls, const Timeout& timeout, const S3Session::OnReply& on_reply) {
        std::unique_ptr<S3Session> session = idle_.acquire();
        if (!session) session = std::make_unique<S3Session>(access_);
        session->run(calls, on_reply, timeout);
        idle_.release(std::move(session));
    }

    std::string base_;
    std::string prefix_;
    S3Access access_;
    ConnectionPool<S3Session> idle_;
};

S3Access read_access(const AwsProfile& profile) {
    S3Access access;
    access.region = env_var({"AWS_REGION", "AWS_DEFAULT_REGION"})
                        .value_or(profile.setting("region").value_or("us-east-1"));
    if (escape(access.region) != access.region)
        throw Error(ErrorKind::invalid, "needs an AWS_REGION such as us-east-1");
    access.certificates = CaCertificates::from_environment();
    if (const auto bundle = env_var({"AWS_CA_BUNDLE"}).or_else([&] { return profile.setting("ca_bundle"); }))
        access.certificates = {.file = *bundle};
    access.credentials = std::make_unique<AwsCredentialSource>();
    return access;
}

std::string base_url(const std::string& bucket, const std::string& region, const AwsProfile& profile) {
    const std::optional<std::string> custom = env_var({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"})
                                                  .or_else([&] { return profile.s3_setting("endpoint_url"); })
                                                  .or_else([&] { return profile.setting("endpoint_url"); });
    std::string endpoint = custom.value_or(
        fmt::format("https://s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : ""));
    if (!endpoint.starts_with("http://") && !endpoint.starts_with("https://"))
        throw Error(ErrorKind::invalid, "needs an AWS_ENDPOINT_URL that starts with http:// or https://");
    while (endpoint.ends_with('/')) endpoint.pop_back();

    const std::string style = env_var({"AWS_S3_ADDRESSING_STYLE"})
                                  .value_or(profile.s3_setting("addressing_style").value_or("auto"));
    if (style != "auto" && style != "virtual" && style != "path")
        throw Error(ErrorKind::invalid, "needs an S3 addressing style of auto, virtual or path");
    // AWS's wildcard certificate does not cover a bucket name with dots.
    if (style == "virtual" || (style == "auto" && !custom && !bucket.contains('.')))
        return endpoint.insert(endpoint.find('/') + 2, bucket + ".");
    return fmt::format("{}/{}", endpoint, bucket);
}

}  // namespace

std::unique_ptr<Bucket> open_s3(const std::string& url) {
    const std::string path = url.substr(url.find("://") + 3);
    const std::string bucket = path.substr(0, path.find('/'));
    std::string prefix = path.substr(std::min(path.size(), bucket.size() + 1));
    if (!prefix.empty() && !prefix.ends_with('/')) prefix += '/';
    constexpr size_t kLongestPrefix = 512;  // A key has 1,024 bytes at most.
    const std::string rooted = "/" + prefix;
    if (bucket.empty() || escape(bucket) != bucket || prefix.size() > kLongestPrefix ||
        rooted.contains("//") || rooted.contains("/./") || rooted.contains("/../")) {
        throw Error(ErrorKind::invalid,
                    "must have the form s3://BUCKET[/PREFIX], with the keys in AWS_ variables or a profile");
    }
    const AwsProfile profile;
    S3Access access = read_access(profile);
    std::string base = base_url(bucket, access.region, profile);
    return std::make_unique<S3>(std::move(base), std::move(prefix), std::move(access));
}

}  // namespace reprise::remote
