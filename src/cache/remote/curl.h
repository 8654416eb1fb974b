#pragma once

#include <curl/curl.h>

#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <new>
#include <string>

// What both kinds of remote ask of libcurl.
namespace reprise::remote {

using Easy = std::unique_ptr<CURL, void (*)(CURL*)>;

/// The first of these variables that is set and not empty, or else an empty string.
inline std::string variable(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): none is set meanwhile.
        if (value != nullptr && *value != '\0') return value;
    }
    return {};
}

/// Trusts the certificates in `ca_file`, or if that is empty the usual ones.
inline Easy make_easy(const std::string& ca_file) {
    Easy easy(curl_easy_init(), curl_easy_cleanup);
    if (!easy) throw std::bad_alloc();
    curl_easy_setopt(easy.get(), CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy.get(), CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy.get(), CURLOPT_QUICK_EXIT, 1L);  // Or giving up would wait for a hung name server.
    if (!ca_file.empty()) curl_easy_setopt(easy.get(), CURLOPT_CAINFO, ca_file.c_str());
    return easy;
}

}  // namespace reprise::remote
