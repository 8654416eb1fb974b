#include "server/http/origins.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <memory>
#include <string_view>

#include "base/strings.h"

namespace reprise::server {
namespace {

std::string header_in_lower_case(const HttpRequest& request, std::string_view name) {
    return in_lower_case(request.header(name));
}

/// `host:port` of `scheme://host:port`.
std::string_view authority_of(std::string_view origin) {
    const size_t scheme = origin.find("://");
    return scheme == std::string_view::npos ? "" : origin.substr(scheme + 3);
}

std::string_view host_of(std::string_view authority) {
    if (authority.starts_with('[')) return authority.substr(1, authority.find(']') - 1);
    return authority.substr(0, authority.find(':'));
}

/// `flags` are those of getaddrinfo().
bool resolves_to_loopback(const std::string& host, int flags) {
    const addrinfo wanted{.ai_flags = flags};
    addrinfo* first = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &wanted, &first) != 0) return false;
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> found(first, freeaddrinfo);
    for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
        const bool is_local =
            each->ai_family == AF_INET
                ? ntohl(reinterpret_cast<const sockaddr_in*>(each->ai_addr)->sin_addr.s_addr) >> 24U ==
                      IN_LOOPBACKNET
                : IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(each->ai_addr)->sin6_addr);
        if (!is_local) return false;
    }
    return true;
}

/// Never asks DNS, because a hostile page controls what DNS answers for its name.
bool names_this_machine(std::string_view host) {
    if (host.ends_with('.')) host.remove_suffix(1);
    return host == "localhost" || host.ends_with(".localhost") ||
           resolves_to_loopback(std::string(host), AI_NUMERICHOST);
}

bool lists(const OriginPolicy::Names& allowed, std::string_view origin) {
    if (origin.empty()) return false;
    return allowed.contains("*") || allowed.contains(origin) ||
           (allowed.contains("localhost") && names_this_machine(host_of(authority_of(origin))));
}

}  // namespace

bool OriginPolicy::admits_page(const HttpRequest& request) const {
    const std::string origin = header_in_lower_case(request, "origin");
    // Behind a proxy that rewrites `Host`, only the browser knows that the page is ours. No page can forge
    // that.
    return origin.empty() || lists(allowed, origin) || request.header("sec-fetch-site") == "same-origin" ||
           (origin.contains("://") && authority_of(origin) == header_in_lower_case(request, "host"));
}

bool OriginPolicy::admits_host(const HttpRequest& request) const {
    const std::string authority = header_in_lower_case(request, "host");
    const std::string_view host = host_of(authority);
    return authority.empty() || host == "0.0.0.0" || hosts.contains("*") || hosts.contains(host) ||
           names_this_machine(host);
}

std::map<std::string, std::string> OriginPolicy::headers_for(const HttpRequest& request) const {
    if (allowed.empty()) return {};
    std::map<std::string, std::string> reply{{"Vary", "Origin"}};
    if (!lists(allowed, header_in_lower_case(request, "origin"))) return reply;
    reply["Access-Control-Allow-Origin"] = request.header("origin");
    if (allows_credentials) reply["Access-Control-Allow-Credentials"] = "true";
    if (request.header("access-control-request-method").empty()) {
        reply["Access-Control-Expose-Headers"] = "*, ETag, Retry-After";
        return reply;
    }
    reply["Access-Control-Allow-Methods"] = methods;
    // To a browser, a star does not cover `Authorization`.
    const std::string_view asked = request.header("access-control-request-headers");
    reply["Access-Control-Allow-Headers"] =
        headers == "*" && !asked.empty() ? asked : std::string_view(headers);
    reply["Access-Control-Allow-Private-Network"] = "true";
    reply["Access-Control-Max-Age"] = "600";
    return reply;
}

bool is_from_this_machine(const HttpRequest& request, std::string_view address) {
    for (const char* header :
         {"forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"}) {
        if (request.headers.contains(header)) return false;
    }
    if (constexpr std::string_view kMapped = "::ffff:"; address.starts_with(kMapped))
        address.remove_prefix(kMapped.size());
    // A client of a Unix socket makes its `Host` up. No browser can be one.
    if (address.empty()) return request.header("origin").empty();
    const OriginPolicy own_pages_only;
    return names_this_machine(address) && own_pages_only.admits_host(request) &&
           own_pages_only.admits_page(request);
}

bool is_loopback(const std::string& host) {
    return resolves_to_loopback(host, 0);
}

}  // namespace reprise::server
