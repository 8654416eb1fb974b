#pragma once

#include <string_view>

#include "server/http/http.h"

namespace reprise::server {

/// A regular expression for the paths of the web page and its files. Its group is the request's `id`.
inline constexpr const char* kPagePaths = "(|/|/index\\.html|/web/[^/]+)";

/// Answers for one of those. It needs neither a key nor a model, so that the page can ask for the one and
/// wait for the other.
HttpResponse get_page(const HttpRequest& request, std::string_view prefix);

}  // namespace reprise::server
