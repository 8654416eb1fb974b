#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/http_client.h"
#include "hub/download/settings.h"

namespace reprise::hub {

/// GET requests to the Hugging Face hub, which follow redirects, time out when idle, and retry transient
/// failures. They wait out the hub's rate limit. The token is sent only to the endpoint's own scheme, host
/// and port.
class HubClient {
public:
    explicit HubClient(HubSettings settings);

    struct Page {
        std::string body;
        std::string next;  ///< The URL of the following page, if there is one.
    };

    /// `subject` names what is being fetched, for messages. A URL is never shown, since it may hold a secret.
    Page get(const std::string& url, std::string_view subject);

    /// The first `size` bytes of a file, or all of a shorter one. `size` must not be zero.
    std::string get_head(const std::string& url, std::string_view subject, size_t size);

    /// Gives `sink` each byte from `offset` on exactly once, however often the connection breaks.
    using Sink = std::function<void(std::string_view)>;
    void download(const std::string& url, std::string_view subject, uint64_t offset, const Sink& sink);

private:
    struct Failure;
    struct Range {
        uint64_t begin = 0;
        std::optional<uint64_t> end;
    };
    std::optional<Failure> attempt(const std::string& url, Range range, const Sink& sink);
    [[nodiscard]] Failure failure_for_status(int status) const;
    void back_off_or_throw(const Failure& failure, int failures, std::string_view subject) const;

    HubSettings settings_;
    HttpClient client_;
};

/// The URL that a Link header calls "next", or an empty string.
std::string next_link(std::string_view header);

/// How long until the quota is renewed, by a RateLimit header such as `"api";r=0;t=55`. Zero if it does not
/// say.
std::chrono::seconds rate_limit_reset(std::string_view header);

}  // namespace reprise::hub
