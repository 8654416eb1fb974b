#include "hub/download/fetch.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <memory>

#include "base/error.h"
#include "hub/download/settings.h"

namespace reprise::hub {
namespace {

struct Body {
    std::string bytes;
    size_t limit = 0;
    bool is_too_large = false;

    static size_t receive(const char* data, size_t /*one*/, size_t size, void* self) noexcept try {
        Body& body = *static_cast<Body*>(self);
        body.is_too_large = size > body.limit - body.bytes.size();
        if (body.is_too_large) return CURL_WRITEFUNC_ERROR;
        body.bytes.append(data, size);
        return size;
    } catch (const std::exception&) {
        return CURL_WRITEFUNC_ERROR;  // It must not unwind through libcurl.
    }
};

}  // namespace

std::string fetch_url(const std::string& url, const FetchLimits& limits) {
    const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
    CURL* curl = handle.get();
    if (curl == nullptr) throw Error(ErrorKind::internal, "libcurl failed to start");
    Body body{.limit = limits.bytes};
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 5L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(limits.time.count()));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Body::receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);
    const HubSettings settings = HubSettings::from_environment();
    if (!settings.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.ca_file.c_str());
    if (!settings.ca_folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, settings.ca_folder.c_str());

    const CURLcode result = curl_easy_perform(curl);
    if (body.is_too_large)
        throw Error(ErrorKind::invalid, fmt::format("has more than {} bytes", limits.bytes));
    if (result == CURLE_OPERATION_TIMEDOUT)
        throw Error(ErrorKind::invalid, fmt::format("took more than {} s to fetch", limits.time.count()));
    if (result != CURLE_OK)
        throw Error(ErrorKind::invalid, fmt::format("could not be fetched ({})", curl_easy_strerror(result)));
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200) throw Error(ErrorKind::invalid, fmt::format("gave the status {}", status));
    return std::move(body.bytes);
}

}  // namespace reprise::hub
