#include "server/page/page.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/http/errors.h"
#include "server/page/embedded.h"
#include "server/routes.h"

namespace reprise::server {
namespace {

/// Nothing comes from elsewhere, nothing inline runs, and only web/markdown.js may turn a string into
/// elements.
constexpr const char* kContentSecurityPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types markdown";

const char* media_type_of(std::string_view path) {
    if (path.ends_with(".html")) return "text/html; charset=utf-8";
    if (path.ends_with(".css")) return "text/css; charset=utf-8";
    if (path.ends_with(".js")) return "text/javascript; charset=utf-8";
    return path.ends_with(".svg") ? "image/svg+xml" : "application/json; charset=utf-8";
}

HttpResponse serve_file(std::string_view path, const HttpRequest& request) {
    const std::span<const EmbeddedFile> files = embedded_files();
    const auto file = std::ranges::find(files, path, &EmbeddedFile::path);
    if (file == files.end()) return error_response(404, fmt::format("the page has no file {}", path));
    const bool is_known = request.header("if-none-match").contains(file->hash);
    return {.status = is_known ? 304 : 200,
            .json = is_known ? "" : std::string(file->content.begin(), file->content.end()),
            .content_type = media_type_of(path),
            .headers = {{"ETag", fmt::format("\"{}\"", file->hash)},
                        {"Cache-Control", "no-cache"},
                        {"Content-Security-Policy", kContentSecurityPolicy},
                        {"Referrer-Policy", "same-origin"},
                        {"X-Content-Type-Options", "nosniff"},
                        {"X-DNS-Prefetch-Control", "off"}}};
}

}  // namespace

HttpResponse get_page(const HttpRequest& request, std::string_view prefix) {
    const std::string_view path = request.id;
    // Without the slash, the page's relative links would lead out of the prefix.
    if (path.empty()) return {.status = 307, .headers = {{"Location", fmt::format("{}/", prefix)}}};
    return serve_file(path.starts_with("/web/") ? path.substr(1) : "web/index.html", request);
}

HttpResponse get_openapi(RequestContext& /*context*/, const HttpRequest& request) {
    return serve_file("docs/openapi.json", request);
}

}  // namespace reprise::server
