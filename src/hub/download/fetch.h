#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace reprise::hub {

struct FetchLimits {
    size_t bytes = 0;
    std::chrono::seconds time{};  ///< For the whole request, redirects included.
};

/// Downloads an http or https URL that an API client supplied. Tries once, and sends no token. Throws an
/// `invalid` Error whose message is meant to follow the field's name: "gave the status 404". Any thread may
/// call.
std::string fetch_url(const std::string& url, const FetchLimits& limits);

}  // namespace reprise::hub
