#include "hub/download/fetch.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/http_client.h"

namespace reprise::hub {

std::string fetch_url(const std::string& url, const FetchLimits& limits) {
    HttpClient client({.certificates = CaCertificates::from_environment(),
                       .max_redirects = 5,
                       .total_timeout = limits.time});
    std::string body;
    const auto append = [&](std::string_view bytes) {
        if (bytes.size() > limits.bytes - body.size())
            throw Error(ErrorKind::invalid, fmt::format("has more than {} bytes", limits.bytes));
        body += bytes;
        return true;
    };
    if (const std::optional<HttpClient::Failure> failure = client.perform({.url = url, .on_body = append})) {
        if (failure->cause == HttpClient::Failure::Cause::timeout)
            throw Error(ErrorKind::invalid, fmt::format("took more than {} s to fetch", limits.time.count()));
        throw Error(ErrorKind::invalid, fmt::format("could not be fetched ({})", failure->summary));
    }
    if (client.status() != 200)
        throw Error(ErrorKind::invalid, fmt::format("gave the status {}", client.status()));
    return body;
}

}  // namespace reprise::hub
