#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace reprise::hub {

struct FetchLimits {
    size_t bytes = 0;
    std::chrono::seconds time{};  ///< For all of it, redirects included.
};

/// The body at an http or https URL that a client named. Tries once, and sends no token.
/// Throws an `invalid` Error that reads on from the URL's name: "gave the status 404". Any thread may call.
std::string fetch_url(const std::string& url, const FetchLimits& limits);

}  // namespace reprise::hub
